"""`fairpipe up`: a Prefect server, an MLflow server and the deployments, as processes on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import NoReturn

from fairpipe.fairness.stack import Stack, announced, claimed
from fairpipe.fairness.workspace import workspace
from fairpipe.flows.servers.connection import ServerError, check_reachable, prefect_home, unproxied

HOST = "127.0.0.1"
START_LIMIT_SECONDS = 300


@dataclass(frozen=True)
class _Service:
    name: str
    process: subprocess.Popen[bytes]
    log: Path

    def check(self) -> None:
        if self.process.poll() is not None:
            raise ServerError(f"{self.name} has stopped; {self.log} says why.")

    def wait_until(self, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_LIMIT_SECONDS
        while not ready():
            self.check()
            if time.monotonic() > deadline:
                raise ServerError(f"{self.name} did not start in time; {self.log} may say why.")
            time.sleep(0.2)


def run_stack(file: Path | None, prefect_port: int, mlflow_port: int, show: Callable[[str], None]) -> None:
    """Run until Ctrl-C or SIGTERM. A server that the environment names is used instead of being started."""
    root = workspace()
    with (
        suppress(KeyboardInterrupt),
        _interruptible(),
        prefect_home(),
        unproxied(),
        claimed(),
        ExitStack() as started,
    ):
        named_prefect, named_mlflow = os.environ.get("PREFECT_API_URL"), os.environ.get("MLFLOW_TRACKING_URI")
        with ExitStack() as held:
            if not named_prefect:
                prefect_port = held.enter_context(_free_port(prefect_port, "--prefect-port"))
            if not named_mlflow:
                mlflow_port = held.enter_context(_free_port(mlflow_port, "--mlflow-port"))
        prefect_ui, mlflow_ui = f"http://{HOST}:{prefect_port}", f"http://{HOST}:{mlflow_port}"
        stack = Stack(None if named_prefect else f"{prefect_ui}/api", None if named_mlflow else mlflow_ui)
        from fairpipe.flows.deployments import declare

        declared = declare(file)
        if named_prefect:
            check_reachable(named_prefect)

        def start(name: str, arguments: list[str], variables: Mapping[str, str]) -> _Service:
            return started.enter_context(
                _service(name, arguments, {"FAIRPIPE_HOME": str(root), "PYTHONSAFEPATH": "1", **variables})
            )

        checks = []
        if stack.prefect_api:
            checks.append((start("prefect", *_prefect(root, prefect_port)), prefect_port, "/api/health"))
        if stack.mlflow:
            checks.append((start("mlflow", *_mlflow(mlflow_port)), mlflow_port, "/health"))
        for service, port, path in checks:
            service.wait_until(partial(_answers, port, path))
        started.enter_context(announced(stack))
        (ready := root / "logs" / "runner.ready").unlink(missing_ok=True)
        arguments = ["fairpipe.flows.servers.runner", str(ready), *([str(file.absolute())] if file else [])]
        runner = start("runner", arguments, {"PREFECT_API_URL": stack.prefect_api or str(named_prefect)})
        runner.wait_until(ready.exists)

        show(f"Prefect  {prefect_ui if stack.prefect_api else 'the server at PREFECT_API_URL'}")
        show(f"MLflow   {stack.mlflow or 'the server at MLFLOW_TRACKING_URI'}")
        for one in declared.deployments:
            times = "; ".join(f"{schedule['cron']} {schedule['timezone']}" for schedule in one.schedules)
            show(f"  {one.flow.name}/{one.name}  {times or ('on events' if one.triggers else '')}".rstrip())
        show(f"Ready. Logs are in {root / 'logs'}. Stop with Ctrl-C.")
        while True:
            for service in (*(check[0] for check in checks), runner):
                service.check()
            time.sleep(0.5)


def _prefect(root: Path, port: int) -> tuple[list[str], dict[str, str]]:
    home = root / "prefect"
    return ["fairpipe.flows.servers.prefect_server", HOST, str(port)], {
        "PREFECT_HOME": str(home),
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{home / 'prefect.db'}",
        "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
        "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
        "PREFECT_SERVER_DEPLOYMENTS_CONCURRENCY_SLOT_WAIT_SECONDS": "3",
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        # By default, any web page that the user has open could start runs.
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": f"http://{HOST}:{port}",
    }


def _mlflow(port: int) -> tuple[list[str], dict[str, str]]:
    return ["fairpipe.flows.servers.mlflow_server", HOST, str(port)], {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }


@contextmanager
def _service(name: str, arguments: list[str], variables: Mapping[str, str]) -> Iterator[_Service]:
    log = workspace() / "logs" / f"{name}.log"
    log.parent.mkdir(exist_ok=True)
    python = [sys.executable, "-P", "-m"]
    with log.open("ab") as output:
        # Ctrl-C does not reach a session of its own, so the servers outlive the runs that report to them.
        process = subprocess.Popen(
            [*python, "fairpipe.flows.servers.keeper", *python, *arguments],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env={**os.environ, **variables},
            start_new_session=True,
        )
    try:
        yield _Service(name, process, log)
    finally:
        process.communicate()


@contextmanager
def _free_port(port: int, option: str) -> Iterator[int]:
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise ServerError(f"port {port} cannot be used ({cause}). Choose another with {option}.") from None
    with listener:
        yield listener.getsockname()[1]


def _answers(port: int, path: str) -> bool:
    with suppress(OSError, HTTPException), closing(HTTPConnection(HOST, port, timeout=5)) as connection:
        connection.request("GET", path)
        return connection.getresponse().status == 200
    return False


@contextmanager
def _interruptible() -> Iterator[None]:
    """The first signal starts the orderly stop, and later ones do not cut it short."""
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

    def stop(*_: object) -> NoReturn:
        for number in numbers:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    # nohup ignores SIGHUP on purpose.
    wanted = [
        number for number in numbers if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN
    ]
    before = {number: signal.signal(number, stop) for number in wanted}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
