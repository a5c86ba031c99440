"""What is asked of an object store, and what follows when it refuses, as a proxy in front of it sees that."""

import json
import re

import fsspec
import pytest

from streetgrid.models.catalog import files_of
from streetgrid.schemas.errors import StreetgridError, UsageError
from streetgrid.transforms.plumbing import storage
from streetgrid.transforms.store import lease as leases
from streetgrid.transforms.video import container
from streetgrid.transforms.video.decode import SegmentDecoder
from streetgrid.transforms.video.probe import probe
from support.blobs import FIT
from support.commands import all_rows, analysed
from support.footage import write_video
from support.object_store import on_both_stores, on_gcs, upload

MOST_FOR_A_VIDEO = 24  # requests, for one of a single block and a single segment
LARGE = {"crf": "1", "g": "10", "preset": "ultrafast"}  # about 10 kB a frame


def refusal_of(store, status, code):
    """An error as each store words it."""
    if store == "s3":
        return status, f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()
    return status, json.dumps({"error": {"code": status, "message": code}}).encode()


def downloads(gateway, name):
    """The requests for an object's bytes. Those to Cloud Storage's /storage/ are for its description."""
    gets = (each for each in gateway.requests if each.method == "GET" and not each.path.startswith("/storage/"))
    return [each for each in gets if each.path.partition("?")[0].endswith(name)]


@pytest.mark.gcs  # on S3 too, as it is too slow for `make test`
@on_both_stores
def test_a_new_video_costs_few_requests_and_a_known_one_none(bucket, gateway, run, videos, monkeypatch):
    def requests_of_a_run(input, output):
        gateway.requests.clear()
        assert run("--workers", 1, input=f"{bucket}/{input}", output=f"{bucket}/{output}") == 0
        # gcsfs sends a listing of one entry beside each look-up. It is left out: a quick answer cancels it, by chance.
        return sum(not re.search(r"maxResults=1\b", each.path) for each in gateway.requests)

    monkeypatch.setattr(leases, "BEAT_S", 600)  # beats go by the clock, not by the video
    for number in range(5):
        write_video(videos / f"{number}.mp4", 5)
    upload(videos, f"{bucket}/in")
    one, five = requests_of_a_run("in/0*", "one"), requests_of_a_run("in", "five")
    assert 0 < (five - one) / 4 <= MOST_FOR_A_VIDEO
    requests_of_a_run("in", "five")
    assert not [each.path for each in gateway.requests if re.search(r"\.mp4|/observations/\w", each.path)]


@on_both_stores
def test_a_video_is_read_in_blocks_and_a_segment_reads_only_its_own(bucket, gateway, videos, monkeypatch):
    content = write_video(videos / "a.mp4", 1000, options=LARGE).read_bytes()
    storage.write(url := f"{bucket}/a.mp4", content)
    segment = probe(url).segment(url, 500, 520)
    assert 0 < len(downloads(gateway, "a.mp4")) <= len(content) // container.BLOCK_BYTES + 3  # its index is at its end

    gateway.requests.clear()
    monkeypatch.setattr(container, "BLOCK_BYTES", 64 << 10)
    assert [frame.frame_index for frame in SegmentDecoder(segment, FIT)] == list(range(500, 520))
    assert 0 < sum(each.answered_bytes for each in downloads(gateway, "a.mp4")) < len(content) / 8


@on_gcs
def test_a_video_is_read_again_only_if_it_is_written_again(bucket, gateway, run, videos, out, monkeypatch):
    filesystem, etags = fsspec.get_filesystem_class("gs"), ["first"]
    describe = filesystem._process_object
    # The emulator's ETag is the content's MD5. Google's changes with the metadata too.
    monkeypatch.setattr(filesystem, "_process_object", lambda *given: describe(*given) | {"etag": etags[-1]})
    upload(write_video(videos / "a.mp4", 5).parent, f"{bucket}/in")
    assert run(input=f"{bucket}/in") == 0
    etags.append("second")
    gateway.requests.clear()
    assert (run(input=f"{bucket}/in"), downloads(gateway, "a.mp4")) == (0, [])
    upload(videos, f"{bucket}/in")
    assert run(input=f"{bucket}/in") == 0
    assert downloads(gateway, "a.mp4")


@on_gcs
def test_an_output_that_knows_its_videos_by_etag_keeps_its_rows(bucket, run, videos, out, monkeypatch):
    """As those of version 0.4.0 do."""
    upload(write_video(videos / "a.mp4", 20).parent, f"{bucket}/in")
    with monkeypatch.context() as patch:
        patch.setattr(storage, "stamp", lambda entry: entry["etag"])
        assert run(input=f"{bucket}/in") == 0
    before = all_rows(out)
    assert (run(input=f"{bucket}/in"), analysed(out), all_rows(out)) == (0, 0, before)


@pytest.mark.parametrize(
    ("store", "status"), [("s3", 403), *(pytest.param("gs", status, marks=pytest.mark.gcs) for status in (401, 403))]
)
def test_a_refusal_is_not_retried(bucket, gateway, store, status):
    gateway.intercept = lambda _: refusal_of(store, status, "AccessDenied")
    with pytest.raises(StreetgridError, match=f"^cannot write {bucket}/a: .*AccessDenied"):
        storage.write(f"{bucket}/a", b"refused")
    assert len(gateway.requests) == 1


def fail_next(gateway, store, count, is_meant=lambda _: True):
    """With a conflict, which the store's own client does not retry. Returns a list that is empty once all are spent."""
    failures = [refusal_of(store, 409, "OperationAborted")] * count
    gateway.intercept = lambda request: failures.pop() if failures and is_meant(request) else None
    return failures


@on_both_stores
def test_passing_errors_are_retried(bucket, gateway, store):
    failures = fail_next(gateway, store, 2)
    storage.write(f"{bucket}/a", b"kept")
    assert (storage.read(f"{bucket}/a"), failures) == (b"kept", [])
    fail_next(gateway, store, 9)
    with pytest.raises(StreetgridError, match=f"cannot write {bucket}/a: OperationAborted"):
        storage.write(f"{bucket}/a", b"lost")


@on_both_stores
@pytest.mark.parametrize("name", ["model.json", "model.onnx"])
def test_a_model_is_read_with_retries(bucket, gateway, store, model, name):
    upload(model, f"{bucket}/model")
    failures = fail_next(gateway, store, 2, lambda request: name in request.path)
    assert (files_of(f"{bucket}/model"), failures) == (files_of(str(model)), [])
    with pytest.raises(UsageError, match="it does not exist"):
        files_of(f"{bucket}/missing.onnx")


def write_many(folder):
    urls = [f"{folder}/{number}" for number in range(storage.SIDE_BY_SIDE + 1)]
    storage.each_of(lambda url: storage.write(url, b"spent"), urls)
    return urls


def end_each_part_with_a_blank_line(request):
    """The emulator wants one after each request in a batch. gcsfs, which is written for Google, sends none."""
    request.body = request.body.replace(b"content-length: 0\n", b"content-length: 0\n\n")


@on_both_stores
def test_removal_is_in_batches_and_takes_names_literally(bucket, gateway, store, monkeypatch):
    urls = [*write_many(bucket), f"{bucket}/a[1]", f"{bucket}/never written"]
    for name in ("a[1]", "a1"):
        storage.write(f"{bucket}/{name}", b"spent")
    if store == "gs":  # gcsfs sends batches only to Google. Its endpoint stays the emulator.
        monkeypatch.setattr(fsspec.get_filesystem_class("gs"), "on_google", True)
        gateway.intercept = end_each_part_with_a_blank_line
    gateway.requests.clear()
    storage.remove_all(urls)
    assert [each.method for each in gateway.requests if each.method in ("POST", "DELETE")] == ["POST"]
    assert storage.names(bucket) == ["a1"]


def test_a_file_that_a_batch_leaves_behind_is_an_error(bucket, gateway):
    urls = write_many(bucket)
    kept = b"<DeleteResult><Error><Key>0</Key><Code>AccessDenied</Code></Error></DeleteResult>"
    gateway.intercept = lambda each: {"POST": (200, kept), "DELETE": refusal_of("s3", 403, "AccessDenied")}.get(
        each.method
    )
    with pytest.raises(StreetgridError, match=f"cannot remove {bucket}/0: AccessDenied"):
        storage.remove_all(urls)
