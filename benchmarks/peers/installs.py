"""Each peer's own environment, made on first use inside the running one's folder."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(sys.prefix) / "peers"
TORCH = "torch==2.13.0"

# A list of pip installs for each peer.
PEERS = {
    # It lists gym[Box2D], which no longer builds and which its stock environments never import.
    "elegantrl": [[TORCH, "numpy", "pandas", "matplotlib"], ["--no-deps", "elegantrl==0.3.6"]],
    # Its wheel lists no requirements. These are what its modules import.
    "finrl": [
        [
            *(TORCH, "finrl==0.3.7", "stable-baselines3==2.9.2", "stockstats==0.6.10", "wrds"),
            *("alpaca-trade-api==3.2.0", "yfinance==0.2.54", "exchange-calendars", "matplotlib"),
        ]
    ],
    # Both need Python 3.12. The second is a release candidate, with a core in Rust.
    "nautilus-1": [["nautilus_trader==1.231.0"]],
    "nautilus-2": [["nautilus_trader==2.0.0rc7", "numpy"]],
    "backtrader": [["backtrader==1.9.78.123", "pandas"]],
    "vectorbt": [["vectorbt[rust]==1.2.0"]],
    # It was written for pandas 2, and sets no upper limit.
    "qlib": [["pyqlib==0.9.7", "lightgbm==4.6.0", "pandas==2.3.3", "mlflow==3.19.0"]],
}


class NotInstalled(Exception):
    pass


def library_of(name):
    return name.partition("-")[0]


def python_of(name):
    """The interpreter that has this contestant. `NAUTILUS_PYTHON` and the like choose its base."""
    if name == "barstep":
        return sys.executable
    variable = f"{library_of(name).upper()}_PYTHON"
    base = os.environ.get(variable) or os.path.realpath(sys.executable)
    folder, wanted = ROOT / name, json.dumps([base, PEERS[name]])
    python, receipt = folder / "bin" / "python", folder / "installed.json"
    if not (receipt.exists() and receipt.read_text() == wanted):
        print(f"Installing {name}.", file=sys.stderr)
        subprocess.run([base, "-m", "venv", "--clear", folder], check=True)
        for packages in PEERS[name]:
            if subprocess.run([python, "-m", "pip", "install", "-qq", *packages]).returncode:
                raise NotInstalled(f"{name} does not install on {base}. Set {variable} to another.")
        receipt.write_text(wanted)
    return python
