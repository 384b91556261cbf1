"""`Audit`: a name, a model of its options, and how to check, run and recompute it.

The command, the flow, Prefect's form, the deployment, the schema and the reference all derive from it.
"""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar, get_args

from fairpipe.fairness.core.settings import Settings, build
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.storage.overwrites import check_outputs
from fairpipe.flows.audits import summary
from fairpipe.flows.options import Caching, Options

if TYPE_CHECKING:
    from fairpipe.fairness.checks.recompute import Recomputed, SavedEvidence
    from fairpipe.fairness.storage.store import Store

OptionsT = TypeVar("OptionsT", bound=Options)


@dataclass(frozen=True)
class ConfigFile:
    """The YAML file that an audit reads."""

    model: type[Settings]
    schema: str
    """Names its file in `schemas/`."""
    title: str
    """Its heading in the reference."""
    guide: str
    """The page of the docs that explains it."""
    marks: tuple[str, ...] = ()
    """Keys of which any one shows that a deployed config is this audit's."""


class Audit(ABC, Generic[OptionsT]):
    """One request for an audit. Creating it checks it, so whatever holds one can run it."""

    name: ClassVar[str]
    """That of its file."""
    options_model: ClassVar[type[Options]]
    """The `OptionsT` that it was declared with."""
    config_file: ClassVar[ConfigFile | None] = None
    """An audit that has one can be deployed."""
    reported_as: ClassVar[tuple[str, ...]] = ()
    """The values of `audit` in the provenance of the reports that `recompute` is for."""
    needs_server: ClassVar[bool] = True
    """Whether its command runs it as a flow."""
    served: ClassVar[tuple[str, ...]] = ()
    """The options that a request may set. An audit that has any is `POST /NAME` of the REST service."""
    ignored_flags: ClassVar[tuple[str, ...]] = ()
    """Switches of fairpipe 0.12 that its command accepts, for what it now always does."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.name = cls.__module__.rpartition(".")[2]
        for base in vars(cls).get("__orig_bases__", ()):
            [cls.options_model] = get_args(base)

    def __init__(self, options: OptionsT, scratch: "Store | None" = None) -> None:
        """With a `scratch` store for its cache, it leaves nothing in the workspace or in MLflow."""
        self.options, self.scratch = options, scratch
        self.inputs: list[object] = [getattr(options, name, None) for name in ("config", "policy")]
        """What it reads, which no output may replace."""
        self.outputs: dict[str, Path | None] = {}
        """The files that it writes outside its output folder, by their flags."""
        self.held = ExitStack()
        """What it gives up once it has run, such as a database's snapshot."""
        self.check()
        self.check_outputs()

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """The audit that these options ask for, by their names."""
        return cls(build(cls.options_model, options, ""))  # type: ignore[arg-type]

    @abstractmethod
    def check(self) -> None:
        """Load what `run` needs, and refuse all that can be without a server, a model or the rows."""

    @abstractmethod
    def run(self) -> Report:
        """Call the stages in their order. Inside a flow, each is a Prefect task."""

    @staticmethod
    def recompute(evidence: "SavedEvidence") -> "Recomputed":
        """The results again, from what the output folder keeps, for `fairpipe verify`."""
        raise NotImplementedError

    def dry_run(self) -> Report:
        """The calls to models that a run would make. An audit that has this gets `--dry-run`."""
        raise NotImplementedError

    def preflight(self, out: Path | None) -> None:
        """Refuse what `run` soon would, before a command starts a server. `out` is the report's file."""

    def exit_code(self, report: Report) -> int:
        return report.exit_code

    @classmethod
    def claims(cls, keys: Collection[str]) -> bool:
        """Whether a config with these keys is this audit's."""
        return cls.config_file is not None and any(key in keys for key in cls.config_file.marks)

    def check_outputs(self, out: Path | None = None) -> None:
        folder = getattr(self.options, "output_dir", None)
        check_outputs(self.inputs, {"--out": out, **self.outputs}, folder)

    def caching(self) -> "AbstractContextManager[object]":
        from fairpipe.tasks.stage import caching

        return caching(self.scratch, refresh=isinstance(self.options, Caching) and self.options.recomputes)

    def execute(self) -> Report:
        with self.held, self.caching():
            return self.run()

    @classmethod
    def as_function(cls, checked: Self | None = None) -> Callable[..., Report]:
        """The body of its flow, with a parameter for each option.

        Given a `checked` audit, it runs that one, since a piped table can be opened only once.
        """
        signature = cls.options_model.signature()

        def body(*args: Any, **kwargs: Any) -> Report:
            return (checked or cls.of(signature.bind(*args, **kwargs).arguments)).execute()

        # Prefect's form takes its help from the docstring.
        described = (f"    {one.name}: {one.help.text}" for one in cls.options_model.each())
        body.__doc__ = "\n".join([summary(cls.__module__), "", "Args:", *described])
        body.__name__ = body.__qualname__ = cls.name
        return signed(body, signature)


def signed(function: Callable[..., Any], signature: inspect.Signature) -> Callable[..., Any]:
    """The function as one that was written with this signature, which Prefect and Typer read."""
    function.__signature__ = signature  # type: ignore[attr-defined]
    function.__annotations__ = {name: one.annotation for name, one in signature.parameters.items()}
    return function
