"""Reads a user's tar archive in one pass, and refuses one that a container could not unpack whole."""

import gzip
import lzma
import posixpath
import tarfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

from steadyserve_control.spec.model_files import FileFacts, is_litter, is_secret, read_facts

UNREADABLE = (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError)
PACK_AGAIN = "pack it again with `tar -czhf model.tar.gz -C <folder> .`"
_MAX_LINK_DEPTH = 40


class StrictHeader(tarfile.TarInfo):
    """Give it to `tarfile.open`, which would take a missing or damaged header for the archive's end."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":  # The true end mark, which has no documented class.
                raise
            raise tarfile.ReadError(error) from error


@dataclass
class Survey:
    """What an archive or a folder holds.

    Attributes:
        files: What a container would find, with links followed.
        left_out: The litter and the credentials, which are not uploaded.
        links: The symbolic links.
    """

    files: dict[str, FileFacts] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    links: list[str] = field(default_factory=list)

    def links_warning(self, source: str) -> str:
        names = ", ".join(self.links[:5])
        return f"{source} holds symbolic links ({names}), so SageMaker likely cannot extract it; {PACK_AGAIN}"


def survey(archive: tarfile.TarFile, source: str) -> Survey:
    """Read an archive to its end. `source` starts an error's sentence."""
    found, links, folders = Survey(), {}, set()
    for name, member in members(archive, source):
        if is_unwanted(name):
            found.left_out.append(name)
        elif member.isdir():
            folders.add(name)
        elif member.issym():
            links[name] = link_target(name, member)
        elif member.islnk() and (target := link_target(name, member)) in found.files:
            found.files[name] = found.files[target]
        elif member.isfile() and (content := archive.extractfile(member)):
            found.files[name] = read_facts(source, name, member.size, content)
        else:
            raise ValueError(f"{source} holds {name!r}, a link to nothing or a special file; {PACK_AGAIN}")
    stored, found.links = dict(found.files), list(links)
    for name in links:
        target = _followed(name, links)
        reached = {
            name + path.removeprefix(target): facts
            for path, facts in stored.items()
            if f"{path}/".startswith(f"{target}/")
        }
        if not reached and target not in folders:
            raise ValueError(f"{source} holds {name!r}, a link to {target!r}, which is not in it; {PACK_AGAIN}")
        found.files |= reached
    return found


def members(archive: tarfile.TarFile, source: str) -> Iterator[tuple[str, tarfile.TarInfo]]:
    """Each member, with its name less any leading "./"."""
    for member in archive:
        name = posixpath.normpath(member.name)
        if f"{name}/".startswith(("/", "../")):
            raise ValueError(f"{source} holds {member.name!r}, which lies outside the archive; {PACK_AGAIN}")
        yield name, member


def is_unwanted(name: str) -> bool:
    return is_litter(name) or is_secret(name)


def link_target(name: str, link: tarfile.TarInfo) -> str:
    """The path from the archive's root. A symbolic link counts from its own folder."""
    return posixpath.normpath(posixpath.join(posixpath.dirname(name) if link.issym() else "", link.linkname))


def _followed(path: str, links: dict[str, str]) -> str:
    for _ in range(_MAX_LINK_DEPTH):
        parts = path.split("/")
        starts = ("/".join(parts[:count]) for count in range(1, len(parts) + 1))
        if (link := next((start for start in starts if start in links), None)) is None:
            break
        path = posixpath.normpath(links[link] + path.removeprefix(link))
    return path
