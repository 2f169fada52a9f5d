"""Files with a part changed."""

import copy
import io
import json
import zipfile

import numpy as np
from hypothesis import strategies as st

ODD_VALUES = [None, True, -1, 0, 0.5, 10**12, 10**400, 1e308, "", "x", "\0", "~nobody-/x", [], [[]]]
ODD_VALUES += [[0], ["x"], {}, {"x": 1}]


def rewritten(policy, folder, name, change):
    with zipfile.ZipFile(policy.path) as old, zipfile.ZipFile(folder / "p.zip", "w") as new:
        for member in old.namelist():
            data = change(old.read(member)) if member == name else old.read(member)
            if data is not None:
                new.writestr(member, data)
    return folder / "p.zip"


def in_manifest(change):
    def edit(data):
        change(manifest := json.loads(data))
        return json.dumps(manifest)

    return "manifest.json", edit


def saved(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@st.composite
def mutated(draw, data, scraps=()):
    """The bytes with a stretch replaced, or cut short."""
    at = draw(st.randoms(use_true_random=True)).randrange(len(data))
    new = draw(st.sampled_from([b"", b"\xff", *scraps]) | st.binary(max_size=4))
    return data[:at] + new + data[at + draw(st.sampled_from([len(new), 0, 1, 9, len(data)])) :]


@st.composite
def with_odd_value(draw, values):
    """Nested dicts and lists, with one entry replaced."""

    def places(group):
        for key, value in group.items() if isinstance(group, dict) else enumerate(group[:2]):
            yield group, key
            yield from places(value) if isinstance(value, dict | list) else ()

    random, values = draw(st.randoms(use_true_random=True)), copy.deepcopy(values)
    group, key = random.choice(list(places(values)))
    group[key] = random.choice(ODD_VALUES)
    return values
