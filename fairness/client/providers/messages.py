"""What a user is told of a failed call: the server's words, and a remedy."""

import json
import re

from fairpipe.fairness.client.endpoint import Endpoint
from fairpipe.fairness.client.providers.failures import Failure
from fairpipe.fairness.client.providers.keys import Key
from fairpipe.fairness.core.errors import FairpipeError, listed


def explained(failure: Failure, endpoint: Endpoint, key: Key) -> FairpipeError:
    """The error for a failure that ends the run."""
    named = [name for name in endpoint.params if re.search(rf"\b{re.escape(name)}\b", failure.detail)]
    remedy = {
        "auth": key.remedy,
        "quota": "Check the account's credit and limits. The replies so far are kept.",
        "not_found": "Check 'model' and 'base_url', which ends in /v1 for openai but not for anthropic.",
        "bad_request": f"Change {listed(named)} in 'params', or leave it out with null."
        if named
        else "Check 'model' and 'params'.",
    }.get(failure.code, "Record again to resume.")
    return FairpipeError(f"the call to {endpoint.model} failed ({cause(failure, key)}).\n{remedy}")


def cause(failure: Failure, key: Key) -> str:
    """The status and the server's message, on one line and without the key."""
    status, _, said = failure.detail.partition(": ")
    try:
        error = json.loads(said)
        error = error.get("error", error)
        said = str(error["message"] if isinstance(error, dict) else error)
    except (ValueError, KeyError, AttributeError):
        said = said.replace("\\/", "/")
    said = "".join(filter(str.isprintable, " ".join(key.hidden_in_error(said).split())))[:300]
    return f"{status}: {said}" if said else status or failure.code
