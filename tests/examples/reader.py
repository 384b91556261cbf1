"""A reader who follows a page's examples, from the page's own text and in its order.

What differs from a real reader: commands run in this process, with `--no-server` where they take it, and a
server listens on a free port. Anything else is a swap that the page's set-up names.
"""

import ast
import doctest
import io
import json
import re
import shlex
import subprocess
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt

from docs import reference
from tests.api.test_service import serving

COMMANDS = dict(reference.commands())
SERVICE = "localhost:8000"


@dataclass(frozen=True)
class Example:
    """One command of a shell block, or a whole block in another language."""

    language: str
    text: str
    quote: str = ""
    """The quotation below a shell block, which is output of its last command."""

    @property
    def file(self):
        """The name that a YAML block gives itself in its first line."""
        return self.language == "yaml" and (named := re.match(r"# (\S+\.yml)\n", self.text)) and named[1]


def examples(markdown):
    tokens, lines = MarkdownIt().parse(markdown), markdown.splitlines()
    for token, after in zip(tokens, [*tokens[1:], None], strict=True):
        if token.type not in ("fence", "code_block"):
            continue
        if token.info not in ("sh", "bash"):
            yield Example(token.info, token.content)
            continue
        *others, last = _commands(token.content)
        quoted = lines[slice(*after.map)] if after and after.type == "blockquote_open" else []
        yield from (Example("sh", command) for command in others)
        yield Example("sh", last, "\n".join(line.removeprefix(">") for line in quoted))


def _commands(script):
    command = ""
    for line in script.replace("\\\n", " ").splitlines():
        command += line
        try:
            words = shlex.split(command, comments=True)
        except ValueError:  # a quotation goes on in the next line
            continue
        if words:
            yield command
        command = ""
    assert not command, f"a quotation never ends: {command}"


class Reader:
    """Works in the current folder. `stack` ends what an example or a set-up started."""

    def __init__(self, cli, stack):
        self.cli, self.stack = cli, stack
        self.names = {"__name__": "example"}
        """What the page's Python starts with."""
        self.swaps = {}
        """Text of the page, and what stands in for it."""
        self.try_yaml = None
        """Uses a YAML block that no example does. It is given the name of a file that holds the block."""
        self._service = None

    def follow(self, page):
        for old, new in self.swaps.items():
            assert any(old in one.text for one in page), f"no example has {old!r} to swap"
            page = [replace(one, text=one.text.replace(old, new)) for one in page]
        for one in page:
            if one.file:
                write(one.file, one.text)
        used = {word for one in page if one.language != "yaml" for word in re.findall(r"[\w./-]+", one.text)}
        ways = {"sh": self._shell, "yaml": self._yaml, "python": self._python, "pycon": self._doctest}
        for one in page:
            try:
                assert one.language in ways, "nothing runs this kind of block"
                if one.file not in used:
                    ways[one.language](one)
            except Exception as error:
                error.add_note(f"In the example:\n{one.text}")
                raise

    def run(self, command):
        self._shell(Example("sh", command))

    def _shell(self, example):
        words = shlex.split(example.text, comments=True)
        with pytest.MonkeyPatch.context() as patch:
            while "=" in words[0]:
                patch.setenv(*words.pop(0).split("=", 1))
            match words:
                case ["fairpipe", "serve", *options]:
                    options = [Path(word).absolute() if Path(word).exists() else word for word in options]
                    self._service = self.stack.enter_context(serving(Path.cwd(), *options)).base_url
                case ["fairpipe", *arguments]:
                    self._fairpipe(arguments, example)
                case ["curl", url, *options] if self._service and url.startswith(f"{SERVICE}/"):
                    url = str(self._service.join(url.removeprefix(SERVICE)))
                    answer = _output("curl", "--disable", "--noproxy", "*", "--fail-with-body", url, *options)
                    assert json.loads(answer)["metrics"]
                case ["cp" | "install" | "mkdir", *_]:
                    _output(*words)
                case _:
                    raise AssertionError("nothing runs this command")

    def _fairpipe(self, arguments, example):
        called = " ".join(["fairpipe", *arguments])
        command = COMMANDS[max((path for path in COMMANDS if called.startswith(path)), key=len)]
        if any("--no-server" in option.opts for option in command.params):
            arguments = [*arguments, "--no-server"]
        done = self.cli(*arguments)
        stated = re.search(r"exit code (\d+)", example.text + example.quote, re.IGNORECASE)
        code = int(stated[1]) if stated else 0
        assert done.code == code, f"it exits {done.code}, not {code}:\n{done.err}{done.out}"
        for paragraph in re.split(r"\n\s*\n", example.quote):
            assert " ".join(paragraph.split()) in " ".join(done.out.split()), f"the output lacks{paragraph}"

    def _yaml(self, example):
        assert self.try_yaml, "no example uses this block, and the page's set-up has no `try_yaml`"
        self.try_yaml(example.file or write("example.yml", example.text))

    def _python(self, example):
        """A comment states what a `print` shows, and a number in a comment is its expression's value."""
        lines = example.text.splitlines()
        for statement in ast.parse(example.text).body:
            if not isinstance(statement, ast.Expr):
                exec(compile(ast.Module([statement], []), "<example>", "exec"), self.names)
                continue
            with redirect_stdout(io.StringIO()) as printed:
                value = eval(compile(ast.Expression(statement.value), "<example>", "eval"), self.names)
            comment = lines[statement.end_lineno - 1].partition("  # ")[2]
            if comment and (printed.getvalue() or re.fullmatch(r"-?[\d.]+", comment)):
                given = printed.getvalue().strip() or str(value)
                assert given == comment, f"it gives {given}, not {comment}"

    def _doctest(self, example):
        test = doctest.DocTestParser().get_doctest(example.text, self.names, "example", None, 0)
        report = io.StringIO()
        runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
        failed, tried = runner.run(test, out=report.write, clear_globs=False)
        assert tried
        assert not failed, report.getvalue()
        self.names = test.globs


def _output(*words):
    done = subprocess.run(words, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr + done.stdout
    return done.stdout


def write(name, content):
    """Save text, or keys as YAML."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(content if isinstance(content, str) else yaml.safe_dump(content), encoding="utf-8")
    return name
