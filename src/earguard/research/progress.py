"""The progress bar of the Python API."""

from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from earguard.bench.context import StageCallback

_DELAY_S = 1.0


@contextmanager
def show_progress(*, is_enabled: bool) -> Iterator[StageCallback]:
    """Yield a callback that updates a transient bar on standard error. It needs no widgets in a notebook."""
    bar_format = "{desc} |{bar:20}| {n_fmt}/{total_fmt} [{elapsed}]"
    with tqdm(total=1, bar_format=bar_format, leave=False, delay=_DELAY_S, miniters=0, disable=not is_enabled) as bar:

        def update_bar(stage: str, completed_count: int, total_count: int) -> None:
            bar.set_description_str(stage, refresh=False)
            bar.total = total_count
            bar.n = completed_count
            bar.update(0)

        yield update_bar
