"""The importers and the export in object stores and on the web, where they give what they give on a disk."""

import io
import json
import pickle
import random
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import ferrosql as fs
from ferrosql.cli import main
from support.queries import quoted, rows
from support.remote import KB, MB, epoch, everything_shown, noise
from support.sources import content, make, make_tar, put, tar_bytes
from support.stores import CLOUDS, READ_ONLY, REMOTE, on

PASSWORD, SIGNATURE = "dummyPasswordInTheUrl", "dummySignatureInTheUrl"


def select(text, query):
    session = fs.Session()
    session.register("source", query)
    return session.sql(text)


def make_photos():
    """`cat-2` and `cat.b` come before `cat/` in a store's listing, and after it on a disk."""
    names = ["cat/a.jpg", "cat/a.wav", "cat/deep/b.png", "cat-2/c.jpg", "cat.b/é 100%+#.jpg"]
    make(*names, "cat/.hidden.jpg", ".cache/d.jpg", "__MACOSX/e.jpg")
    put("cat/a.txt", "A cat.\n")
    put("cat-2/c.txt", "")
    put("cat-2/c.json", '{"size": 3}')
    put("cat-2/c.npy", b"")
    put("metadata.csv", "file_name,age\ncat/a.jpg,1\ncat/deep/b.png,2\ncat.b/é 100%+#.jpg,4\n")
    pq.write_table(pa.table({"file_name": ["c.jpg"], "age": [3]}), "photos/cat-2/metadata.parquet")


def make_tars():
    make_tar("tars/train-0.tar", ["a.jpg", ("a.cls", "1"), "b.jpg", ("b.json", '{"size": 3}')])
    make_tar("tars/train-1.tar", ["c.jpg", "d.jpg", ("c.txt", "Apart."), ("d.cls", "2")])
    make_tar("tars/val-0.tar", ["e.jpg", ("e.cls", "0")], compressed=True)


def make_parquet():
    features = {"label": {"_type": "ClassLabel", "names": ["cat", "dog"]}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    make("images/beside.jpg", root="hub")
    for split in ("test", "train"):
        image = [{"bytes": content(name), "path": name} for name in (f"{split}1.jpg", f"{split}2.jpg")]
        table = pa.table({"image": [*image, {"path": "images/beside.jpg"}], "label": [1, 0, 1]}, metadata=metadata)
        pq.write_table(table, f"hub/{split}-00000-of-00001.parquet", row_group_size=2)


@on(*CLOUDS)
def test_a_prefix_reads_as_a_folder(store):
    make_photos()
    store.put("photos-2/other.jpg", b"")
    query, expected = fs.read_folder(store.upload("photos", "photos")), fs.read_folder("photos").to_arrow()
    assert expected["age"].to_pylist() == [1, 2, 3, 4]
    assert query.to_arrow().equals(expected)
    assert pickle.loads(pickle.dumps(query)).to_arrow().equals(expected)


def test_media_are_fetched_late_together_and_once(store):
    names = [f"{number:02}.jpg" for number in range(40)]
    for name in names:
        store.put(f"photos/{name}", content(name))
        store.put(f"photos/{name}.txt", name.encode())
    store.proxy.gather(8, "GET", r"\.txt$")
    query = fs.read_folder(store.url("photos"))
    assert select("SELECT text FROM source", query).to_arrow()["text"].to_pylist() == names
    assert len(store.proxy.log) == 41
    assert store.proxy.most_at_once() >= 8

    store.proxy.reset()
    store.proxy.gather(8, "GET", r"\.jpg$")
    assert select("SELECT image FROM source WHERE basename < '30'", query).to_arrow().num_rows == 30
    assert [request.method for request in store.proxy.log] == ["GET"] * 30
    assert store.proxy.most_at_once() >= 8

    store.proxy.reset()
    batches = fs.Loader(query, 16, decode={"image": fs.Image(8)}, output="numpy")
    assert epoch(batches) == epoch(batches) != []
    assert len(store.proxy.log) == 10


def test_a_file_that_changes_or_goes_is_an_error(store):
    store.put("photos/a.jpg", b"one")
    first, second = (fs.read_folder(store.url("photos")) for _ in range(2))
    store.put("photos/a.jpg", b"two")
    with pytest.raises(fs.CorruptError, match=r"s3://.*/a\.jpg: it has changed"):
        first.to_arrow()
    assert fs.read_folder(store.url("photos")).to_arrow()["image"].to_pylist() == [b"two"]
    store.delete("photos/a.jpg")
    with pytest.raises(fs.NotFoundError, match=r"s3://.*/a\.jpg"):
        second.to_arrow()


@on(*REMOTE)
def test_tars_and_parquet_files_by_name(store):
    make_tars()
    make_parquet()
    tars, hub = store.upload("tars", "tars"), store.upload("hub", "hub")
    remote = fs.read_webdataset([f"{tars}/train-{{0..1}}.tar", f"{tars}/val-0.tar"])
    assert remote.to_arrow().equals(fs.read_webdataset("tars").to_arrow())
    remote = fs.read_huggingface(f"{hub}/{{test,train}}-00000-of-00001.parquet")
    assert remote.to_arrow().equals(fs.read_huggingface("hub").to_arrow())
    with pytest.raises(fs.NotFoundError, match=r"tars/train-2\.tar.* does not exist"):
        fs.read_webdataset(f"{tars}/train-{{0..2}}.tar")


def test_prefixes_and_globs_name_what_they_do_on_a_disk(store):
    for name in ("a/1.tar", "a/2.tar", "a/deep/3.tar", "a/.4.tar", "a-b/5.tar", "b/[6].tar", "b/{7,8}.tar", "9.tar"):
        make_tar(f"all/{name}", [f"{re.search('[0-9]', name)[0]}.jpg"])
    put("a/1.tar.idx", "{}", root="all")
    url = store.upload("all", "all")
    for glob in ("", "/a/", "/*", "/a/*", "/*/?.tar", "/a*/[15].tar", "/a/**/*.tar", "/b/[6].tar", "/b/{7,8}.tar"):
        assert fs.read_webdataset(url + glob).to_arrow().equals(fs.read_webdataset("all" + glob).to_arrow()), glob
    for glob, cause in (("/q*", "no file matches"), ("/q", "does not exist")):
        with pytest.raises(fs.NotFoundError, match=cause):
            fs.read_webdataset(url + glob)
    with pytest.raises(fs.NotFoundError, match="holds no Parquet or Arrow files"):
        fs.read_huggingface(url)
    with pytest.raises(fs.ArgumentError, match="is not a folder"):
        fs.read_folder(f"{url}/9.tar")


@on(*READ_ONLY)
def test_the_web_cannot_be_listed(store):
    make_parquet()
    url = store.upload("hub", "hub")
    for read, end in ((fs.read_folder, ""), (fs.read_huggingface, "/*.parquet"), (fs.read_webdataset, "/")):
        with pytest.raises(fs.UnsupportedError, match="cannot be listed"):
            read(url + end)
    assert store.proxy.log == []
    with pytest.raises(fs.Error, match="cannot be listed"):
        fs.read_huggingface(url)


@pytest.mark.parametrize("seed", range(3))
def test_members_and_pages_of_any_size(store, no_cache, seed):
    rng = random.Random(seed)
    blobs = [rng.randbytes(int(2 ** rng.uniform(0, 22.5))) for _ in range(30)]
    texts = ["x" * rng.randrange(100 * KB) for _ in blobs]
    members = [(f"{row}.npy", blob) for row, blob in enumerate(blobs)] + [(f"{n}.txt", t) for n, t in enumerate(texts)]
    store.put("a.tar", make_tar("a.tar", rng.sample(members, 60), compressed=seed == 2).read_bytes())
    assert fs.read_webdataset(store.url("a.tar")).to_arrow().equals(fs.read_webdataset("a.tar").to_arrow())

    table = pa.table({"blob": pa.array(blobs, pa.large_binary()), "text": texts})
    pq.write_table(table, "a.parquet", row_group_size=rng.randrange(1, 30), write_batch_size=1, use_dictionary=seed > 0)
    store.put("a.parquet", Path("a.parquet").read_bytes())
    assert fs.read_huggingface(store.url("a.parquet")).to_arrow().equals(table)


def test_a_tar_crosses_the_network_once_in_large_concurrent_ranges(store):
    blobs = noise(300, 100 * KB)["image"].to_pylist()
    tar = tar_bytes((f"{row}.jpg", blob) for row, blob in enumerate(blobs))
    store.put("a.tar", tar)
    store.proxy.delay = 0.1
    assert fs.read_webdataset(store.url("a.tar")).to_arrow()["image"].to_pylist() == blobs
    assert store.proxy.received() < 1.05 * len(tar)
    assert len(store.proxy.log) < 40
    assert store.proxy.most_at_once() >= 3


def test_large_members_and_other_columns_are_not_fetched(store, no_cache):
    store.put("a.tar", tar_bytes(pair for n in range(3) for pair in ((f"{n}.cls", "1"), (f"{n}.mp4", bytes(5 * MB)))))
    pq.write_table(noise(40, 100 * KB), "a.parquet", row_group_size=10)
    store.put("a.parquet", Path("a.parquet").read_bytes())
    for query, total in (
        (fs.read_webdataset(store.url("a.tar")), 3),
        (fs.read_huggingface(store.url("a.parquet")), 39),
    ):
        assert select("SELECT sum(label) AS total FROM source", query).to_arrow()["total"].to_pylist() == [total]
    assert store.proxy.received() < MB


def test_tars_are_linked_in_their_bucket(store):
    blobs = noise(20, 50 * KB)["image"].to_pylist()
    store.put("tars/a.tar", tar_bytes((f"{row}.jpg", blob) for row, blob in enumerate(blobs)))
    fs.write(fs.read_webdataset(store.url("tars")), store.url(), link=True)
    assert store.shards() == []
    assert rows(f"SELECT image FROM {quoted(store.url())}") == [(blob,) for blob in blobs]


def test_a_store_that_fails_is_no_damaged_file(store, no_cache):
    table = noise(8, 100 * KB)
    pq.write_table(table, "a.parquet")
    store.put("a.parquet", Path("a.parquet").read_bytes())
    store.put("a.tgz", make_tar("a.tgz", [("a.jpg", table["image"][0].as_py())], compressed=True).read_bytes())
    for read, name, skip in ((fs.read_webdataset, "a.tgz", 1), (fs.read_huggingface, "a.parquet", 2)):
        query = read(store.url(name))
        store.proxy.inject("short body", "GET", times=2)
        assert query.to_arrow().equals(read(name).to_arrow())
        store.proxy.inject(403, "GET", skip=skip)
        with pytest.raises(fs.AccessError, match=f"{name}: .*403"):
            query.to_arrow()
        store.proxy.reset()


@on("http")
def test_no_secret_of_a_url_is_shown(store, capsys):
    make_tar("tars/0.tar", ["a.jpg", "stray"])
    make_tar("tars/1.tar", ["b.jpg"])
    put("2.tar", b"x" * 1024, root="tars")
    base = store.upload("tars", "tars").replace("//", f"//me:{PASSWORD}@")

    def signed(name):
        return f"{base}/{name}?sig={SIGNATURE}&fields={{a,b}}"

    # A signature holds for one method.
    store.proxy.inject(403, "HEAD")
    with pytest.warns(fs.DataWarning, match=r"tars/0\.tar") as warned:
        query = fs.read_webdataset(signed("{0..1}.tar"))
    assert query.to_arrow()["image"].to_pylist() == [content("a.jpg"), content("b.jpg")]
    assert all(SIGNATURE in request.target and "authorization" in request.headers for request in store.proxy.log)
    assert main(["import", signed("1.tar"), "copy", "--json"]) == 0
    shown = [warned[0].message, query, query.explain(), query.to_arrow().to_pylist(), capsys.readouterr()]

    names = ("2.tar", "3.tar", "*.tar", "", "{0..99999}{0..99999}.tar")
    calls = [
        (read, signed(name)) for read in (fs.read_webdataset, fs.read_huggingface, fs.read_folder) for name in names
    ]
    for ending in ("", "STORED AS parquet", "STORED AS csv"):
        calls.append((fs.sql, f"COPY (SELECT 1) TO {quoted(signed('x.parquet'))} {ending}"))
    for call, argument in calls:
        with pytest.raises(fs.Error) as caught:
            call(argument)
        shown.append(everything_shown(caught.value))
    assert [text for text in map(str, shown) if PASSWORD in text or SIGNATURE in text] == []


def test_a_store_takes_no_query_string(store):
    url = store.url(f"a.tar?X-Amz-Signature={SIGNATURE}")
    for call in (fs.read_webdataset, fs.verify, lambda url: fs.write("SELECT 1 AS one", url)):
        with pytest.raises(fs.ArgumentError, match="storage_options") as caught:
            call(url)
        assert SIGNATURE not in everything_shown(caught.value)


def test_the_command_recognises_a_remote_source(store, capsys):
    make_photos()
    make_tars()
    make_parquet()
    fs.write(noise(2, 10), "data")
    photos, tars, hub, data = (store.upload(name, name) for name in ("photos", "tars", "hub", "data"))
    store.put("nameless", Path("tars/val-0.tar").read_bytes())
    expected = {
        photos: ("folder", 4),
        tars: ("webdataset", 5),
        f"{tars}/train-{{0..1}}.tar": ("webdataset", 4),
        store.url("nameless"): ("webdataset", 1),
        f"{hub}/*.parquet": ("huggingface", 6),
        data: ("ferroload", 2),
    }
    for number, (source, facts) in enumerate(expected.items()):
        assert main(["import", source, f"copy{number}", "--json"]) == 0
        told = json.loads(capsys.readouterr().out)
        assert (told["source"], told["rows"]) == facts


@on(*CLOUDS)
def test_exporting(store, monkeypatch):
    # An upload without credentials must not look for the machine's, and would show in the log if it did.
    for name in ("GCE_METADATA_HOST", "GCE_METADATA_IP"):
        monkeypatch.setenv(name, store.proxy.url.removeprefix("http://"))
    table = noise(100, 100 * KB)
    fs.write(table, "data")
    for name, read in (("x.parquet", pq.read_table), ("x.arrow", lambda file: pa.ipc.open_file(file).read_all())):
        assert rows(f"COPY (SELECT basename, image, label FROM 'data') TO {quoted(store.url(name))}") == [(100,)]
        assert read(io.BytesIO(store.get(name))).to_pydict() == table.to_pydict()
    assert store.proxy.requests(target="computeMetadata") == []


def test_an_export_that_fails_leaves_the_old_file(store):
    fs.write(noise(200, 100 * KB), "data")
    store.put("x.arrow", b"old")
    target = quoted(store.url("x.arrow"))
    with pytest.raises(fs.QueryError):
        fs.sql(f"COPY (SELECT image, CAST(basename AS INT) FROM 'data') TO {target}")
    store.proxy.inject(403, "PUT", "partNumber=2")
    with pytest.raises(fs.AccessError, match=r"x\.arrow"):
        fs.sql(f"COPY (FROM 'data') TO {target}")
    assert store.get("x.arrow") == b"old"
    with pytest.raises(fs.UnsupportedError, match="or one file"):
        fs.sql(f"COPY (SELECT 1) TO {quoted(store.url('x') + '/')} STORED AS csv")


def test_a_session_says_how_the_store_is_reached(store, monkeypatch):
    make_photos()
    make_tars()
    make_parquet()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    session = fs.Session(storage_options=store.options)
    for read, name in ((fs.read_folder, "photos"), (fs.read_webdataset, "tars"), (fs.read_huggingface, "hub")):
        url = store.upload(name, name)
        with pytest.raises(fs.AccessError):
            read(url)
        query = read(url, session=session)
        assert query.to_arrow() == pickle.loads(pickle.dumps(query)).to_arrow() == read(name).to_arrow()
    session.sql(f"COPY (SELECT 1 AS one) TO {quoted(store.url('x.arrow'))}")
    assert pa.ipc.open_file(store.get("x.arrow")).read_all().to_pydict() == {"one": [1]}


def test_a_loader_reads_a_folders_files_ahead(store):
    for number in range(24):
        Path("many/rose").mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), (number, 0, 0)).save(f"many/rose/{number:02}.png")
    query = fs.read_folder(store.upload("many", "many"))
    store.proxy.reset()
    store.proxy.delay = 0.25
    batches = fs.Loader(query, 2, decode={"image": fs.Image(8)}, output="numpy", threads=1)
    assert [int(image.max()) for batch in batches for image in batch["image"]] == list(range(24))
    assert len(store.proxy.requests("GET", r"\.png")) == 24
    assert store.proxy.most_at_once() >= 8
