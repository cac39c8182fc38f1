"""`vct107 bench`, with a command for each study in the registry."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from vct107.cli import JsonFlag
from vct107.utils.console import notice
from vct107_bench.cli.options import print_records

if TYPE_CHECKING:
    from vct107_bench.studies.options import OptionField
    from vct107_bench.studies.registry import StudySpec
    from vct107_bench.studies.runner import StudyResults

_METAVARS = {int: "N", float: "NUMBER", str: "NAME", Path: "PATH"}


class _StudyCommands(TyperGroup):
    """Reads the registry only once `bench` is called, so that no other command imports a study."""

    def list_commands(self, ctx: Any) -> list[str]:
        self._add_studies()
        return super().list_commands(ctx)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        self._add_studies()
        return super().get_command(ctx, cmd_name)

    def _add_studies(self) -> None:
        from vct107_bench.studies.registry import all_studies

        for name, spec in all_studies().items():
            if name not in self.commands:
                app = typer.Typer(add_completion=False)
                example = f"Example: {spec.config.example}" if spec.config.example else None
                app.command(name, help=inspect.getdoc(spec.config), epilog=example)(_command(spec))
                self.commands[name] = typer.main.get_command(app)


bench = typer.Typer(
    cls=_StudyCommands,
    no_args_is_help=True,
    help="Run a study and write its result records. A rerun makes only the runs that are missing.",
    epilog="Example: vct107 bench temporal my-set --preset small",
)


def _command(spec: "StudySpec") -> Callable[..., None]:
    """Return a function whose signature, which typer reads, has the study's data and options."""
    from vct107_bench.studies.options import RunOptions

    def command(data: list[str] | str, as_json: bool, **options: Any) -> None:
        from vct107_bench.studies.runner import IncompleteStudyError, run_study

        is_whole = options["shard"] is None
        try:
            _print(run_study(spec.name, data, **options), as_json, is_whole)
        except IncompleteStudyError as error:
            _print(error.results, as_json, is_whole)
            raise

    config = spec.config
    argument = typer.Argument(metavar=config.data_metavar, help=config.data_help, show_default=False)
    data_type = list[str] if config.takes_several else str
    parameters = [
        _parameter("data", Annotated[data_type, argument], inspect.Parameter.empty),
        *(_option(field, None) for field in config.option_fields()),
        _parameter("as_json", JsonFlag, False),
        *(_option(field, "Where and how it runs") for field in RunOptions.option_fields()),
    ]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def _option(field: "OptionField", panel: str | None) -> inspect.Parameter:
    value_type: Any = str if field.value_type is object else field.value_type
    flag, text, default = field.flag, field.option.help, field.default
    metavar = field.option.metavar or _METAVARS.get(value_type)
    if default is True:
        flag += f"/--no-{flag.removeprefix('--')}"
    if field.is_repeated:
        value_type, text, default = list[value_type], f"{text} May be repeated.", list(default) or None
    if default is None:
        value_type = value_type | None
    limits: dict[str, Any] = {"min": field.option.min, "max": field.option.max}
    option = typer.Option(
        flag, *field.option.aliases, help=text, metavar=metavar, rich_help_panel=panel, **limits
    )
    return _parameter(field.name, Annotated[value_type, option], default)


def _parameter(name: str, annotation: Any, default: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)


def _print(results: "StudyResults", as_json: bool, is_whole: bool) -> None:
    """Print the verdicts, and then the records or else their tables, which a shard would give wrongly."""
    from vct107_bench.results.blocks import Answer, print_blocks

    for verdict in results.verdicts:
        if as_json:
            notice(verdict)
        else:
            print_blocks([Answer(verdict)])
            print()
    if as_json or is_whole:
        print_records(results.records, as_json)
