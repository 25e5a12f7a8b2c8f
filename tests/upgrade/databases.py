"""A release's database as files, and back. No code of myopolar's takes part in restoring it."""

import re
import shutil
import subprocess
from hashlib import sha256

from harness.servers import new_database, program

# pg_dump writes bytes in hex. As files of their own they compress together with their other copies.
_HEX = re.compile(r"(?<=\\\\x)[0-9a-f]{1000,}")
_NAMED = re.compile(r"<blob (\w+)>")
# Only a recent psql knows these lines.
_RESTRICT = re.compile(r"^\\(un)?restrict .*\n", re.MULTILINE)


def settings_of(kind, postgres):
    """The settings for a new, empty database."""
    return {"database_url": new_database(postgres)} if kind == "postgresql" else {}


def freeze(site, folder):
    """Copy the database of a stopped deployment as the manual says to back it up."""
    if not (url := site.settings.get("database_url")):
        site.run("backup", folder / "myopolar.db")
        return

    def set_aside(match):
        blob = bytes.fromhex(match[0])
        (folder / (name := sha256(blob).hexdigest())).write_bytes(blob)
        return f"<blob {name}>"

    dump = subprocess.check_output([program("pg_dump", "postgresql"), url], encoding="utf-8")
    (folder / "dump.sql").write_text(_HEX.sub(set_aside, _RESTRICT.sub("", dump)), "utf-8")


def restore(folder, site):
    """Put what `freeze` wrote into a deployment that has never run."""
    if not (url := site.settings.get("database_url")):
        site.settings["data_dir"].mkdir()
        shutil.copy(folder / "myopolar.db", site.settings["data_dir"])
        return
    dump = (folder / "dump.sql").read_text("utf-8")
    dump = _NAMED.sub(lambda match: (folder / match[1]).read_bytes().hex(), dump)
    psql = [program("psql", "postgresql"), "--no-psqlrc", "-1", "--set=ON_ERROR_STOP=1", "-f-", url]
    subprocess.run(psql, input=dump.encode(), stdout=subprocess.DEVNULL, check=True)
