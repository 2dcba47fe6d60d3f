from dain.jobs.folder.disk import sync


def test_syncing_keeps_a_last_byte_that_windows_reads_as_the_end_of_text(tmp_path):
    (tmp_path / "segment").write_bytes(b"frames\r\n\x1a")
    sync(tmp_path / "segment")
    sync(tmp_path)
    assert (tmp_path / "segment").read_bytes() == b"frames\r\n\x1a"
