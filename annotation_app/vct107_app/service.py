"""Define the service that the annotation page calls to get sheets and images, and to store answers."""

import io
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from pydantic import TypeAdapter, ValidationError

from vct107.labels.consequences import CellState, changes_to_images, changes_to_release
from vct107.labels.history import AnswerHistory
from vct107.labels.verdict import Sheet, Verdict, spelled_as_known
from vct107.labels.verdict_log import VerdictLog
from vct107.labels.versions import AnswerVersions
from vct107.utils.console import some
from vct107.utils.errors import InputError
from vct107.utils.files import digest
from vct107.utils.images import open_stored
from vct107.utils.settings import Person
from vct107_app.lease_clock import LeaseClock
from vct107_app.messages import PastAnswer, Request, Response, Screen
from vct107_app.past_answers import describe_answer
from vct107_app.undo_stack import UndoStack

_LONGEST_SIDE_PX = 640


class AnnotationService(ABC):
    """Serve the annotation page as its back end. Threads may share one service."""

    name: str
    log: VerdictLog
    roster: list[str]  # Empty where anyone may join.
    from_flickr: bool

    @property
    def token(self) -> str:
        """Return a hash that tells this service from one that is later served on the same port."""
        return digest(str(self.log.path.resolve()))

    @property
    def is_outdated(self) -> bool:
        """Tell whether the recipe's annotation rules have changed since the build that laid out the work."""
        return False

    @property
    def lead(self) -> str | None:
        """Return the person who may change anyone's answers, if there is one."""
        return None

    @cached_property
    def lease_clock(self) -> LeaseClock:
        return LeaseClock(self.log)

    def canonical_name(self, typed: str) -> str:
        """Return the name under which this person's verdicts are stored, or raise `InputError`."""
        try:
            name = TypeAdapter(Person).validate_python(typed)
        except ValidationError as error:
            raise InputError("A name is one line of 1 to 60 characters.") from error
        known = spelled_as_known(name, self.roster or self.log.annotators())
        if self.roster and known is None:
            raise InputError(f"{name!r} is not among the annotators: {some(self.roster)}.")
        return known or name

    def handle(self, request: Request) -> Response:
        """Store a request's answer, undo or redo, and return the next sheets. It is on disk by then."""
        self.lease_clock.renew_after_outage()
        with self.transaction():
            annotator = self.canonical_name(request.annotator)
            stack = UndoStack(self.log, annotator, request)
            verdict, notices = stack.verdict_to_store()
            if verdict:
                self.check(verdict)
                notices += self._record_and_notify(verdict)
            undone = stack.undone()
            sheets = [answer.last_said.sheet() for answer in undone]
            response = self._assign(annotator, request, sheets[0] if sheets else request.showing)
            stack.hold(sheets)
            others = [screen for screen in response.screens if not _repeats(screen.sheet, sheets)]
            return response.model_copy(
                update={
                    "screens": [*map(self._screen_again, sheets[:2]), *others],
                    "next_step": None if sheets else response.next_step,
                    "last": stack.last(),
                    "undone": self.past_answer(undone[0], annotator) if undone else None,
                    "notice": " ".join(notices) or None,
                }
            )

    def may_change(self, answer: AnswerVersions, person: str) -> bool:
        return person in {answer.first.annotator, self.lead}

    def past_answer(self, answer: AnswerVersions, viewer: str) -> PastAnswer:
        """Describe an answer that has images, as this person may see it."""
        screen = self._screen_again((answer.as_seen_by(viewer) or answer.last_said).sheet())
        number = AnswerHistory(self.log).number_of(answer)
        return describe_answer(answer, viewer, screen, number, self.may_change(answer, viewer))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Run a block in a transaction of the log. If it fails, what it cached is dropped too."""
        try:
            with self.log.transaction():
                self.log.migrate()
                yield
        except BaseException:
            self._forget()
            raise

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Run a block within a `transaction`, and then take back all that it stored."""
        self.log.query("SAVEPOINT trial")
        yield
        self.log.query("ROLLBACK TO trial")
        self._forget()

    def record_and_explain(self, version: Verdict, sheet: Sheet) -> list[str]:
        """Store a new version of the answer to a sheet, and return sentences on all that follows from it."""
        before = CellState.of_sheet(sheet, self.log, version.given_by)
        self.record(version)
        after = CellState.of_sheet(sheet, self.log, version.given_by)
        return changes_to_images(before, after) + changes_to_release(before, after, self._sides_in(sheet))

    def check(self, verdict: Verdict) -> None:  # noqa: B027
        """Raise `InputError` for a verdict that a page may not give."""

    def warm_up(self) -> None:  # noqa: B027
        """Load now what the first request would wait for."""

    @abstractmethod
    def record(self, verdict: Verdict) -> bool:
        """Store a verdict, within a `transaction`. Return False if it is there already."""

    @abstractmethod
    def image(self, label: str, year: int, short_hash: str) -> bytes | None:
        """Return an image as a JPEG for the browser, or None if there is no such image."""

    @abstractmethod
    def _screen_again(self, sheet: Sheet) -> Screen:
        """Return the screen of a sheet that was answered before, without a suggestion."""

    def _sides_in(self, sheet: Sheet) -> dict[str, str | None]:
        """Return, by id, the side on which the last build put each image of a sheet's cell."""
        return {}

    def _record_and_notify(self, verdict: Verdict) -> list[str]:
        """Store a verdict, and return sentences on what its author must know at once."""
        self.record(verdict)
        return []

    @abstractmethod
    def _assign(self, annotator: str, request: Request, first: Sheet | None) -> Response:
        """Choose the sheets that this person gets next. `first` stays in front if it is still open."""

    def _forget(self) -> None:  # noqa: B027
        """Drop what was cached from the log."""


def _repeats(sheet: Sheet, others: list[Sheet]) -> bool:
    return any(sheet.kind == other.kind and sheet.overlaps(other) for other in others)


def display_jpeg(data: bytes) -> bytes:
    """Return a small JPEG with the pixels that the encoder saw, and none of the file's metadata."""
    image = open_stored(data)
    image.thumbnail((_LONGEST_SIDE_PX, _LONGEST_SIDE_PX))
    image.save(buffer := io.BytesIO(), "JPEG", quality=85, comment=b"")
    return buffer.getvalue()
