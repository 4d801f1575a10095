"""api.md, from the docstrings of `dota_draft.api` and of what it returns."""

import ast
import re
import textwrap
from collections.abc import Iterator
from importlib import import_module

from scripts.reference.descriptions import Module, Undescribed
from scripts.reference.markdown import code, fenced

# Each class with the members that users may rely on. None stands for all its fields.
RETURNED = {
    "Runs and models": {
        "run.Run": "id name model predict",
        "inspection.InspectedModel": "strengths synergies counters embeddings",
        "runs.evaluation.Evaluation": None,
    },
    "Results of studies": {
        "studies.ablation.results.AblationResults": (
            "standings leaderboard scores effects gains breakdown breakdown_effects curves calibration worth advice "
            "advice_summary"
        ),
        "studies.search.results.SearchResults": "trials importance",
        "studies.ablation.dry_run.DryRun": "cells workers seconds",
        "studies.sharing.comparison.Rerun": None,
    },
    "Matches and the store": {
        "ingest.freeze.Ingested": None,
        "data.snapshot.Manifest": None,
        "collect.collector.Collected": None,
        "store.deleting.Deletion": None,
    },
    "The advisor": {
        "advisor.advising.Advisor": "load advise counters",
        "advisor.source.ModelNotice": None,
        "advisor.source.Provenance": None,
        "advisor.update.report.Update": "switched before after reason new_matches patch losses rose fell",
        "advisor.comparison.Losses": None,
        "advisor.update.movers.Move": None,
    },
}
ANSWER = Module("advisor.answer")
ANSWER_CLASSES = [node.name for node in ANSWER.tree.body if isinstance(node, ast.ClassDef)]


def _signature(module: Module, function: ast.FunctionDef) -> str:
    """With the values of its defaults, and without types. The docstring says what an argument may be."""
    arguments = ast.parse(ast.unparse(function)).body[0].args  # a copy
    arguments.args = [argument for argument in arguments.args if argument.arg not in ("self", "cls")]
    for node in ast.walk(arguments):
        node.annotation = None
    for default in [*arguments.defaults, *arguments.kw_defaults]:
        if isinstance(default, ast.Name):
            default.id = repr(getattr(import_module(f"dota_draft.{module.name}"), default.id))
    return f"{function.name}({ast.unparse(arguments)})"


def _type(annotation: ast.expr) -> str:
    return ast.unparse(annotation).replace("'", "")


def _member(module: Module, path: str) -> str:
    """An item of a list. A field may go without a comment, if its name and type say it all."""
    node, name = module.find(path), path.rpartition(".")[2]
    if isinstance(node, ast.AnnAssign):
        return f"- `{name}` ({code(_type(node.annotation))}): {module.about(path)}".removesuffix(": ")
    is_property = any("property" in ast.unparse(decorator) for decorator in node.decorator_list)
    head = f"`{name}` ({code(_type(node.returns))})" if is_property else code(_signature(module, node))
    return f"- {head}: {textwrap.indent(module.described(path), '  ').lstrip()}"


def _class(module: Module, name: str, members: str | None = None) -> Iterator[str]:
    fields = [each for each in module.public(name) if isinstance(module.find(f"{name}.{each}"), ast.AnnAssign)]
    bases = [base for base in map(ast.unparse, module.find(name).bases) if base in ANSWER_CLASSES]
    inherited = "".join(f" It also has the fields of [{base}](#{base.lower()})." for base in bases)
    yield from (f"### {name}", (module.about(name) + inherited).strip())
    yield "\n".join(_member(module, f"{name}.{member}") for member in (members.split() if members else fields))


def _function(module: Module, name: str) -> Iterator[str]:
    node = module.find(name)
    known = [*ANSWER_CLASSES, *(path.rpartition(".")[2] for classes in RETURNED.values() for path in classes)]
    returned = re.findall(r"\b(?!None|Any|Path|DataFrame)[A-Z]\w+", _type(node.returns))
    if unknown := set(returned) - set(known):
        raise Undescribed(f"{min(unknown)}, which {name} returns and `RETURNED` lacks,")
    yield from (
        f"### {name}",
        fenced(f"{_signature(module, node)} -> {_type(node.returns)}", "python"),
        module.described(name),
    )
    yield "See " + " and ".join(f"[{each}](#{_anchor(each)})" for each in returned) + "." if returned else ""


def _anchor(class_name: str) -> str:
    """A heading that repeats an earlier one, as `Rerun` does `rerun`, gets a number."""
    return class_name.lower() + "-1" * (class_name.lower() in Module("api").functions())


def _figures() -> Iterator[str]:
    yield "## Figures"
    yield "Each returns a matplotlib figure, as in `figures.ladder(study)`. The modules are in `dota_draft.studies`."
    for name in ("figures", "search_figures", "paper"):
        module = Module(f"studies.{name}")
        drawing = [each for each in module.functions() if _type(module.find(each).returns) == "Figure"]
        yield from (f"### {name}", "\n".join(_member(module, each) for each in drawing))


def page() -> Iterator[str]:
    api = Module("api")
    yield from ("# The Python API", api.described(), "## Functions")
    for name in api.functions():
        yield from _function(api, name)
    for heading, classes in RETURNED.items():
        yield f"## {heading}"
        for path, members in classes.items():
            module, _, name = path.rpartition(".")
            yield from _class(Module(module), name, members)
    yield from ("## The advisor's answers", ANSWER.described())
    for name in sorted(ANSWER_CLASSES, key=lambda name: name not in ("Advice", "Counters")):
        yield from _class(ANSWER, name)
    yield from _figures()
