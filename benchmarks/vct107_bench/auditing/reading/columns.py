"""Decide which column plays which role in an audit, which also knows predictions and their confidence."""

from collections.abc import Mapping, Sequence

from vct107.sources.columns import ROLES, USUAL_NAMES, ColumnRules, Columns, problem
from vct107.sources.tables.base import column_name
from vct107.utils.console import shell_word
from vct107.utils.errors import InputError
from vct107.utils.settings import choices, clean_text
from vct107_bench.auditing.reading.options import ReadOptions

_LOG_ROLES = ("predicted", "confidence")
_USUAL_NAMES = {
    **USUAL_NAMES,
    # Beside a column that is named for the truth, `class` is likely to be the model's answer.
    "label": (
        "y_true ground_truth true_label true_class actual_label actual_class gt_label gt_class gold_label "
        "correct_label ground_truth_label label_true",
        *USUAL_NAMES["label"],
        "actual truth true gt gold",
    ),
    "uploaded": (
        USUAL_NAMES["uploaded"][0],
        "logged_at predicted_at prediction_date prediction_timestamp event_time ts",
        *USUAL_NAMES["uploaded"][1:],
        "day",
        "month",
    ),
    "id": (*USUAL_NAMES["id"], "request_id prediction_id sample_id"),
    "predicted": (
        "prediction predictions pred preds y_pred y_hat predicted_label pred_label prediction_label "
        "label_pred predicted_class pred_class predicted_class_name predicted_name predicted_category "
        "predicted_species model_prediction model_label",
        "predicted_id predicted_idx predicted_index predicted_class_id predicted_label_id pred_id pred_idx",
    ),
    "confidence": (
        "conf confidence_score confidence_pct confidence_percent pred_conf pred_confidence "
        "prediction_confidence model_confidence",
        "probability prob proba max_prob max_probability top1_prob predicted_probability pred_prob "
        "pred_proba y_pred_proba y_prob",
        "score pred_score prediction_score y_score",
    ),
}


class AuditColumnRules(ColumnRules):
    """Match headings to roles as a build does. Predictions may stand in for the labels and the images."""

    roles = (*ROLES, *_LOG_ROLES)
    usual_names = _USUAL_NAMES

    @property
    def needed(self) -> list[tuple[str, ...]]:
        groups: list[tuple[str, ...]] = [("label", "predicted"), ("uploaded",)]
        return [*groups, ("path", "url", "predicted")] if self.needs_images else groups


def rules_of(options: ReadOptions) -> AuditColumnRules:
    return AuditColumnRules(_named_roles(options.columns), needs_images=not options.has_embeddings)


def match_columns(
    name: str, headings: Sequence[str], image_headings: Sequence[str], options: ReadOptions, notes: list[str]
) -> Columns:
    """Return each role's column, or raise `InputError` with the flag that would settle one."""
    # Whether the rows have enough to audit is judged later, since embeddings may lie beside the table.
    rules = AuditColumnRules(_named_roles(options.columns), needs_images=False)
    columns = rules.match(headings, image_headings)
    if options.has_model:
        columns.unsettled.pop("predicted", None)
    if "predicted" not in columns.headings:
        columns.headings.pop("confidence", None)
    for role in ("confidence", "id"):  # An audit can do without these.
        if role in columns.unsettled:
            columns.passed_over[role] = columns.unsettled.pop(role)
    _check(name, columns, [*image_headings, *headings])
    for role, found in columns.passed_over.items():
        if role != "confidence" or "predicted" in columns.headings:
            notes.append(f"No column was read as the {role}. If one holds it, add {flag(role, found[0])}.")
    return columns


def note_guesses(columns: Columns, notes: list[str]) -> None:
    guessed = [
        f"{heading!r} as {role}" for role, heading in columns.headings.items() if role in columns.guessed
    ]
    if guessed:
        notes.append(f"Columns were read by their names: {', '.join(guessed)}. --column changes that.")


def class_names_of(columns: Columns, names: Mapping[str, list[str]]) -> list[str] | None:
    """Return the names of the class numbers, given those of each `ClassLabel` column."""
    found = (names.get(columns.headings.get(role, "")) for role in ("predicted", "label"))
    return next(filter(None, found), None)


def flag(role: str, heading: str) -> str:
    return f"--column {shell_word(f'{role}={heading}')}"


def _named_roles(columns: Mapping[str, str]) -> dict[str, str]:
    named = {}
    for ours, theirs in columns.items():
        role = "uploaded" if column_name(ours) == "date" else column_name(ours)
        if role not in AuditColumnRules.roles:
            raise InputError(
                f"--column: no role is named {ours!r}. Write our name first, as in --column label=species. "
                f"{choices(role, AuditColumnRules.roles)}"
            )
        named[role] = clean_text(theirs)
    return named


def _check(name: str, columns: Columns, headings: list[str]) -> None:
    if not (found := ", ".join(filter(None, headings))[:400]):
        raise InputError(
            f"{name} has no header. An audit needs a date, and a label or a prediction, in named columns. "
            "In text, part them with commas, semicolons or tabs."
        )
    for role, heading in columns.headings.items():
        if heading not in headings:
            raise InputError(f"{name}: {flag(role, heading)}: no column has that name (found: {found}).")
        if headings.count(heading) > 1:
            raise InputError(f"{name}: two columns are named {heading}. Rename or delete one.")
    if "label" in columns.headings and columns.headings["label"] == columns.headings.get("predicted"):
        raise InputError(
            f"{name}: {columns.headings['label']!r} cannot hold both the label and the prediction. "
            "Name the other's column with --column, or write --column label= for a log without labels."
        )
    if columns.unsettled:
        problems = [problem(role, found) for role, found in columns.unsettled.items()]
        flags = [flag(role, found[0] if found else "NAME") for role, found in columns.unsettled.items()]
        raise InputError(
            f"{name}: {'; '.join(problems)} (found: {found}). Name the right column, as in {' '.join(flags)}"
        )
