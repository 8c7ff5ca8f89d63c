"""Fetch and unpack Debian's arm64 packages, without touching the host's own package state."""

import subprocess

_SETTINGS = """
Dir::State "{state}"; Dir::State::status "/dev/null"; Dir::Cache "{state}";
APT::Architecture "arm64"; APT::Install-Recommends "false"; APT::Sandbox::User "root";
#clear APT::Architectures;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
APT::Architectures {{ "arm64"; }};
"""
_UNUSED = [
    "./usr/share/doc",
    "./usr/share/info",
    "./usr/share/locale",
    "./usr/share/man",
    "./usr/share/perl",
    "./usr/lib/*/perl",
    "*/gconv",
]


class Apt:
    """apt with the host's sources, and a state of its own in which nothing is installed."""

    def __init__(self, state):
        self._state = state
        for name in ("lists", "archives"):
            (state / name / "partial").mkdir(parents=True, exist_ok=True)
        self._settings = state / "settings"
        self._settings.write_text(_SETTINGS.format(state=state))
        self.run("get", "-qq", "update")

    def switch_to(self, release):
        """Ask the host's Debian mirror for that release. An old one's security updates may be gone."""
        mirrors = self.run("get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
        private = self._state / "sources.list"
        private.write_text("".join(f"deb {mirror} {release} main\n" for mirror in sorted(set(mirrors))))
        with self._settings.open("a") as settings:
            settings.write(f'Dir::Etc::SourceList "{private}"; Dir::Etc::SourceParts "-";\n')
        self.run("get", "-qq", "update")

    def run(self, tool, *arguments):
        command = [f"apt-{tool}", "-c", self._settings, *arguments]
        return subprocess.check_output(command, cwd=self._state, text=True)

    def unpack_downloads(self, root):
        for name in ("bin", "sbin", "lib"):
            (root / "usr" / name).mkdir(parents=True)
            (root / name).symlink_to(f"usr/{name}")
        unused = [f"--exclude={pattern}" for pattern in _UNUSED]
        for package in sorted(self._state.rglob("*.deb")):
            contents = subprocess.check_output(["dpkg-deb", "--fsys-tarfile", package])
            command = ["tar", "-x", "--keep-directory-symlink", "-C", root, *unused]
            subprocess.run(command, input=contents, check=True)
