"""The base of what verbs return."""

from typing import TYPE_CHECKING, Any, get_type_hints


class Result(dict[str, Any]):
    """A dict whose keys are attributes too. A subclass declares their types; one that does not apply is None."""

    if not TYPE_CHECKING:  # or a type checker would accept any name

        def __getattr__(self, name: str) -> Any:
            if name in self or name in get_type_hints(type(self)):
                return self.get(name)
            raise AttributeError(f"This {type(self).__name__} has no '{name}'. It has: {', '.join(self)}.")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]
