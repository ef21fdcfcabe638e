"""The bundled exchange rates, as a file and as a feed."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

FILE = Path(__file__).parents[1] / "data" / "ecb_rates.csv"
TITLE = "Euro reference rates. Source: European Central Bank"
HEAD_START, DAYS_A_SECOND = 500, 20


@contextmanager
def playing() -> Iterator[Path]:
    """A file that grows by a day at a time, in a folder that is removed afterwards."""
    lines, stop = FILE.read_bytes().splitlines(keepends=True), threading.Event()
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, FILE.name), "wb", 0) as file:

        def play() -> None:
            for line in lines[HEAD_START:]:
                if stop.wait(1 / DAYS_A_SECOND):
                    return
                file.write(line)

        file.write(b"".join(lines[:HEAD_START]))
        (player := threading.Thread(target=play, name="demo")).start()
        try:
            yield Path(file.name)
        finally:
            stop.set()
            player.join()
