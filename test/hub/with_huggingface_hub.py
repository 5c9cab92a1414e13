"""attnc and huggingface_hub share one cache, for scripts/test-full. The hub is the mock."""

import os
import tempfile
from pathlib import Path

from mock_hub import NAME, WEIGHTS, MockHub, checkpoint
from user import User

os.environ |= {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_DISABLE_XET": "1",
}

import huggingface_hub as library  # noqa: E402


def it_reads_ours(user, hub, files):
    snapshot = user.download()
    place = {"cache_dir": user.hub_cache}
    report = library.scan_cache_dir(user.hub_cache)
    assert not report.warnings, report.warnings
    [repository] = report.repos
    assert repository.repo_id == NAME
    assert repository.refs["main"].snapshot_path == snapshot
    assert Path(library.snapshot_download(NAME, local_files_only=True, **place)) == snapshot
    assert library.try_to_load_from_cache(NAME, "modules.json", **place) is library._CACHED_NO_EXIST
    hub.seen.clear()
    assert Path(library.snapshot_download(NAME, endpoint=hub.endpoint, **place)) == snapshot
    assert not hub.ranges()
    assert {path.name: path.read_bytes() for path in snapshot.iterdir()} == files


def we_read_its(user, hub, _):
    snapshot = library.snapshot_download(NAME, endpoint=hub.endpoint, cache_dir=user.hub_cache)
    hub.seen.clear()
    assert user.download() == Path(snapshot)
    user.run("attnc", NAME, "-o", "plan.bin")
    assert not hub.seen


def we_complete_its(user, hub, _):
    library.hf_hub_download(NAME, WEIGHTS, endpoint=hub.endpoint, cache_dir=user.hub_cache)
    hub.seen.clear()
    user.run("attnc", NAME, "-o", "plan.bin")
    assert "tokenizer.json" in hub.fetched()
    assert not hub.ranges()


def main():
    for check in (it_reads_ours, we_read_its, we_complete_its):
        hub, files = MockHub(), checkpoint()
        hub.publish(files)
        with tempfile.TemporaryDirectory() as home:
            check(User(Path(home), hub.endpoint), hub, files)
        hub.close()
        print(f"{check.__name__}, with huggingface_hub {library.__version__}: passed")


if __name__ == "__main__":
    main()
