"""YAML text to plain values."""

import re
from itertools import chain
from typing import Any

import yaml

from ..engine.errors import SettingsError

MAX_VALUES = 100_000  # with every alias written out


class _Loader(yaml.SafeLoader):
    """Safe YAML that refuses a repeated key, reads `1e-3` as a number and leaves words alone."""

    def construct_document(self, node: yaml.Node) -> Any:
        waiting, count = [node], 0
        while waiting:
            if isinstance(parent := waiting.pop(), yaml.CollectionNode):
                is_mapping = isinstance(parent, yaml.MappingNode)
                children = list(chain(*parent.value)) if is_mapping else parent.value
                waiting += children
                if (count := count + len(children)) > MAX_VALUES:
                    raise OverflowError
        return super().construct_document(node)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, TypeError):  # such as `!!int x`
            problem = f"the value is no {node.tag.rpartition(':')[2]}"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"'{key.value}' is set twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


# YAML 1.1 would read the symbols ON and NO as booleans, 0700 as 448, and 2015-02-30 not at all.
_Loader.yaml_implicit_resolvers = {}
for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9_]*)",
    "float": r"[-+]?(\d[\d_]*\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def parse_yaml(text: str | bytes, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise SettingsError(
            f"{source}{line}: {error.problem}. Check the indentation (no tabs) and the brackets."
        ) from None
    except OverflowError:
        raise SettingsError(
            f"{source} holds over {MAX_VALUES:,} values, counting each alias in full. Shorten it."
        ) from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise SettingsError(f"{source} is not YAML text. Save it again as UTF-8.") from None
