"""bundle.py notices|libraries TOOLS FOLDER: takes from conda's packages what conch ships."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

# Each package whose library is bundled, and the start of that library's name.
BUNDLED = {
    "jansson": ["libjansson."],
    "libexpat": ["libexpat-own."],
    "libnghttp2": ["libnghttp2."],
    "libutf8proc": ["libutf8proc."],
    "libuv": ["libuv."],
    "libzlib": ["libz."],
    "openssl": ["libcrypto.", "libssl."],
    "pcre2": ["libpcre2-8."],
    "xxhash": ["libxxhash."],
}


def copy_notices(tools: Path, folder: Path) -> None:
    for record in (tools / "conda-meta").glob("*.json"):
        package = json.loads(record.read_text())
        if package["name"] in BUNDLED:
            notices = Path(package["extracted_package_dir"]) / "info" / "licenses"
            shutil.copytree(notices, folder / package["name"])


def patchelf(*words: str | Path) -> list[str]:
    return subprocess.run(
        ["patchelf", *words], check=True, stdout=subprocess.PIPE, text=True
    ).stdout.split()


def copy_libraries(tools: Path, prefix: Path) -> None:
    """Under new names, so that these and a host program's own never stand in for each other."""
    private = prefix / "lib" / "conch"
    private.mkdir(exist_ok=True)
    starts = tuple(start for each in BUNDLED.values() for start in each)
    waiting = [(prefix / "bin/conch", "$ORIGIN/../lib/conch")]
    waiting += [(path, "$ORIGIN/conch") for path in (prefix / "lib").glob("libconch.so.*")]
    for file, search_path in waiting:
        for needed in patchelf("--print-needed", file):
            if not needed.startswith(starts):
                continue
            copy = private / needed.replace("lib", "libconch-", 1)
            if not copy.exists():
                shutil.copy(tools / "lib" / needed, copy)
                patchelf("--set-soname", copy.name, copy)
                waiting.append((copy, "$ORIGIN"))
            patchelf("--replace-needed", needed, copy.name, file)
        patchelf("--set-rpath", search_path, file)
    copy_notices(tools, prefix / "share" / "licenses" / "conch")


if __name__ == "__main__":
    {"notices": copy_notices, "libraries": copy_libraries}[sys.argv[1]](*map(Path, sys.argv[2:]))
