"""Gets kernels, and Docker's defaults, from the Debian mirror that apt is set to use. Installs nothing."""

import dataclasses
import getpass
import lzma
import pathlib
import re
import shutil
import subprocess
import tempfile

KEYRINGS = "/usr/share/keyrings/debian-archive-keyring.gpg,/usr/share/keyrings/debian-archive-removed-keys.gpg"


@dataclasses.dataclass
class Kernel:
    version: str
    image: pathlib.Path
    overlay_module: bytes


def output_of(*command: object, folder: pathlib.Path | None = None) -> str:
    return subprocess.run([str(word) for word in command], cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def mirror() -> str:
    targets = output_of("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
    if not targets:
        raise SystemExit("apt knows no Debian mirror; run 'apt-get update'")
    return targets[0]


def unpack(package: str, folder: pathlib.Path, options: list[str]) -> None:
    with tempfile.TemporaryDirectory(dir=folder.parent) as name:
        scratch = pathlib.Path(name)
        output_of("apt-get", *options, f"-oAPT::Sandbox::User={getpass.getuser()}", "download", package, folder=scratch)
        output_of("dpkg-deb", "--extract", next(scratch.glob("*.deb")), scratch / "files")
        (scratch / "files").rename(folder)


def download_kernel(release: str, folder: pathlib.Path) -> bool:
    """apt checks the signatures, with lists of its own for this release."""
    lists = folder / "lists"
    lists.mkdir(parents=True, exist_ok=True)
    (folder / "sources.list").write_text(f"deb [arch=amd64 signed-by={KEYRINGS}] {mirror()} {release} main\n")
    options = [f"-oDir::Etc::SourceList={folder}/sources.list", "-oDir::Etc::SourceParts=-", f"-oDir::State::Lists={lists}",
               "-oDir::State::Status=/dev/null", f"-oDir::Cache={lists}", "-oAcquire::Languages=none",
               f"-oAPT::Sandbox::User={getpass.getuser()}"]
    update = subprocess.run(["apt-get", *options, "--error-on=any", "update"], capture_output=True, text=True)
    if update.returncode and re.search(r"\b404 ", update.stdout):
        return False
    if update.returncode:
        raise SystemExit(update.stdout + update.stderr)
    # The cloud flavour differs from the usual one in having fewer drivers.
    packages = ["linux-image-cloud-amd64"]
    for package in packages:
        unpack(package, folder / package, options)
        parts = re.findall(r"Depends: (linux-(?:image|binary|modules)-\S+)", output_of("apt-cache", *options, "depends", package))
        packages += set(parts) - set(packages)
    shutil.rmtree(lists)
    return True


def fetch_kernel(release: str, folder: pathlib.Path) -> Kernel | None:
    """What was fetched before is used again. Gives None if the mirror does not have the release."""
    if not (folder / "complete").exists():
        shutil.rmtree(folder, ignore_errors=True)
        if not download_kernel(release, folder):
            return None
        (folder / "complete").touch()
    module = next(folder.glob("*/**/overlay.ko*"))
    version = re.findall(r"/modules/(\d+\.\d+)", str(module))[-1]
    image = next(path for path in folder.glob("*/**/vmlinuz*") if path.is_file())
    return Kernel(version, image, lzma.decompress(module.read_bytes()) if module.suffix == ".xz" else module.read_bytes())


def unpack_docker_sources(folder: pathlib.Path) -> pathlib.Path:
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        unpack("golang-github-docker-docker-dev", folder, [])
    return folder / "usr/share/gocode/src/github.com/docker/docker"
