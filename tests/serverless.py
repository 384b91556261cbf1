"""Each flow as the function that `--no-server` runs: `serverless.model_audit(config, ...)`."""

from fairpipe.flows import audits


def __getattr__(name):
    if name not in audits.names():
        raise AttributeError(name)
    return audits.load(name).as_function()
