"""JavaScript that a test needs."""

import subprocess

from tests.support import needs


def install(package, folder):
    """Fetches `name@version` from npm, and returns the node_modules that it made in `folder`."""
    options = ["--prefix", folder, "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund"]
    npm = subprocess.run([needs.program("npm"), "install", *options, package], capture_output=True, text=True)
    if npm.returncode:
        needs.lacking(f"{package} from npm: {npm.stderr[-500:]}")
    return folder / "node_modules"
