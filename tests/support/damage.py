"""Ways to damage a file, for hypothesis to choose among."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

in_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
JUNK = [None, True, -1, 0, 1e308, "", "x", [], [1], [[]], {}, {"x": 1}]
SCRAPS = st.binary(max_size=6) | st.sampled_from(
    [b",", b"\n", b'"', b"nan", b"1e999", b"-", b"[", b"\xff\xff", b"\xa5\x5a"]
)
EDITS = st.lists(st.tuples(st.integers(0, 999), st.sampled_from([0, 1, 2, 9, 10**6]), SCRAPS), min_size=1, max_size=3)


def edited(content, edits):
    """Each edit replaces so many bytes, so many thousandths of the way in."""
    for place, count, scrap in edits:
        at = place * len(content) // 1000
        content = content[:at] + scrap + content[at + count :]
    return content


def places(tree, path=()):
    for key, branch in (
        tree.items() if isinstance(tree, dict) else enumerate(tree[:2]) if isinstance(tree, list) else ()
    ):
        yield (*path, key)
        yield from places(branch, (*path, key))


def spoil_one_value(tree, data):
    parent = tree
    *path, last = data.draw(st.sampled_from(list(places(tree))))
    for key in path:
        parent = parent[key]
    parent[last] = data.draw(st.sampled_from([*JUNK, KeyError]))
    if parent[last] is KeyError:
        del parent[last]
