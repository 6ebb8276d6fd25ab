from earguard.corpus.discovery import JOURNAL_DIRECTORY_NAME, find_clips
from earguard.corpus.entry import STDIN, Entry
from earguard.errors import NotFoundError


def test_find_clips_walks_librispeech_directory_with_symlink_cycle(tmp_path):
    chapter_directory = tmp_path / "19" / "198"
    chapter_directory.mkdir(parents=True)
    (chapter_directory / "19-198.trans.txt").write_text("19-198-0000 NORTHANGER ABBEY\n")
    (chapter_directory / "19-198-0000.flac").touch()
    (chapter_directory / "cycle").symlink_to(tmp_path)
    for filename in ("upload", ".b.WAV", "README.TXT"):
        (tmp_path / filename).touch()
    assert find_clips([tmp_path]) == [
        Entry(str(tmp_path / ".b.WAV")),
        Entry(str(chapter_directory / "19-198-0000.flac"), text="NORTHANGER ABBEY"),
        Entry(str(tmp_path / "upload")),
    ]


def test_find_clips_skips_journal_directory(tmp_path):
    (tmp_path / JOURNAL_DIRECTORY_NAME).mkdir()
    (tmp_path / JOURNAL_DIRECTORY_NAME / "a.wav.new").touch()
    [entry] = find_clips([tmp_path])
    assert isinstance(entry.error, NotFoundError)


def test_find_clips_preserves_input_order():
    assert find_clips(["b.wav", STDIN, "a.wav"]) == [Entry("b.wav"), Entry(STDIN), Entry("a.wav")]


def test_find_clips_reports_skipped_files(tmp_path):
    (tmp_path / ".k3_x9a0b.part").mkdir()
    (tmp_path / ".k3_x9a0b.part" / "staged.wav").touch()
    for filename in (".0123456789abcdef.part", "metadata.parquet", "download.part"):
        (tmp_path / filename).touch()
    skipped_paths = []
    assert find_clips([tmp_path], skipped_paths.append) == [Entry(str(tmp_path / "download.part"))]
    assert len(skipped_paths) == 3
