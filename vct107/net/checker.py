"""Decode small downloads in a second process, so that a fast line has two cores to fill.

A large image decodes mostly outside the interpreter lock, so threads share that work well. A small JPEG takes
the lock and gives it up so often that they do not.
"""

import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue

from vct107.utils.console import quieten_libraries
from vct107.utils.errors import ImageError, Vct107Error
from vct107.utils.images import Decoded, decode_once

_SMALL_JPEG_BYTES = 50_000
_IMAGES_WITHOUT_A_PROCESS = 1000  # They take about as long to decode as the process takes to start.

_Answer = Decoded | Vct107Error


class Checker:
    """Do what `decode_once` does, for many threads. Close it when they are done."""

    def __init__(self, max_megapixels: float) -> None:
        self._max_megapixels = max_megapixels
        self._waiting: SimpleQueue[tuple[bytes, SimpleQueue[_Answer]] | None] = SimpleQueue()
        self._lock, self._small_jpegs, self._is_closed = threading.Lock(), 0, False

    def decode(self, data: bytes) -> Decoded:
        """Decode a file to its end, or raise `ImageError`."""
        # Other formats can pack far more pixels into as few bytes, and would hold up the queue.
        is_small_jpeg = len(data) <= _SMALL_JPEG_BYTES and data.startswith(b"\xff\xd8")
        if not (is_small_jpeg and (answers := self._submit(data))):
            return decode_once(data, self._max_megapixels)
        if isinstance(answer := answers.get(), Vct107Error):
            raise answer
        return answer._replace(data=data)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._waiting.put(None)

    def _submit(self, data: bytes) -> SimpleQueue[_Answer] | None:
        """Return where the process will answer, or None if the caller is to decode the file."""
        with self._lock:
            if self._is_closed:
                return None
            if self._small_jpegs == _IMAGES_WITHOUT_A_PROCESS:
                threading.Thread(target=self._feed, args=(_start_process(),), daemon=True).start()
            self._small_jpegs += 1
            if self._small_jpegs <= _IMAGES_WITHOUT_A_PROCESS:
                return None
            answers: SimpleQueue[_Answer] = SimpleQueue()
            self._waiting.put((data, answers))
            return answers

    def _feed(self, process: "subprocess.Popen[bytes]") -> None:
        """Send the process all files that wait, and hand out its answers, until `close`."""
        with suppress(BrokenPipeError), process:
            while True:
                batch = [self._waiting.get()]
                batch += [self._waiting.get() for _ in range(self._waiting.qsize())]
                calls = [call for call in batch if call]
                answers = _exchange(process, [data for data, _ in calls], self._max_megapixels)
                for (_, caller), answer in zip(calls, answers, strict=True):
                    caller.put(answer)
                if None in batch:
                    return


def _start_process() -> "subprocess.Popen[bytes]":
    """Start a plain child, out of Ctrl-C's reach. One of `multiprocessing` would run the caller's script."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        start_new_session=True,
    )


def _exchange(process: "subprocess.Popen[bytes]", files: list[bytes], max_megapixels: float) -> list[_Answer]:
    assert process.stdin is not None
    assert process.stdout is not None
    try:
        process.stdin.write(pickle.dumps((files, max_megapixels)))
        process.stdin.flush()
        return list(pickle.load(process.stdout))
    except (EOFError, OSError, pickle.UnpicklingError):
        message = "The process that checks images died. Finished work is kept: run the command again."
        return [Vct107Error(message) for _ in files]


def _answer(data: bytes, max_megapixels: float) -> _Answer:
    try:
        return decode_once(data, max_megapixels)._replace(data=b"")  # The caller still has it.
    except ImageError as error:
        return error


def _serve() -> None:
    """Answer the parent until its pipe closes, as it also does if the parent is killed."""
    quieten_libraries()
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError), open(1, "wb") as answers:
        while True:
            files, max_megapixels = pickle.load(sys.stdin.buffer)
            pickle.dump([_answer(data, max_megapixels) for data in files], answers)
            answers.flush()


if __name__ == "__main__":
    _serve()
