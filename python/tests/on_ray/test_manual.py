import re
from pathlib import Path

import ferrosql as fs
from support import servers, sources


def test_the_examples_of_the_guide_run(photos, monkeypatch, capsys):
    files = sorted(photos.glob("*/*.jpg"))
    for number in range(4):
        members = [m for path in files[number::4] for m in ((path.name, path.read_bytes()), (f"{path.stem}.cls", "1"))]
        sources.make_tar(f"raw/{number:03}.tar", members)
    for name, value in {
        "RANK": 0,
        "WORLD_SIZE": 1,
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": servers.free_ports(1)[0],
    }.items():
        monkeypatch.setenv(name, str(value))
    text = (Path(__file__).parents[3] / "docs/scale.md").read_text().replace("s3://my-bucket", str(Path.cwd()))
    names = {"__name__": "__main__"}
    for code in re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        exec(compile(code, "scale.md", "exec"), names)
    assert {"(4, 3, 224, 224)", "0 24"} <= set(capsys.readouterr().out.splitlines())
    assert [fs.sql(f"FROM '{name}'").count() for name in ("photos", "mirrored", "in-steps")] == [24] * 3
