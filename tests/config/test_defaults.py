from dataclasses import dataclass

import pytest

from ding.config.settings import Section, default, setting, settings_of


@dataclass(frozen=True, kw_only=True)
class Base(Section):
    size: int = setting("learn.size", 64, "Steps in one update.", at_least=1)


@dataclass(frozen=True, kw_only=True)
class Moved(Base):
    size: int = default(16, "Sequences in one update.", key="size")


@dataclass(frozen=True, kw_only=True)
class Smaller(Section):
    size: int = default(8)


@pytest.mark.parametrize(
    ("bases", "expected"),
    [
        ((Smaller, Base), ("learn.size", 8, "Steps in one update.")),
        ((Moved,), ("size", 16, "Sequences in one update.")),
        ((Smaller, Moved), ("size", 8, "Sequences in one update.")),
    ],
)
def test_a_new_default_keeps_what_the_nearest_base_declares(bases, expected):
    section = dataclass(frozen=True, kw_only=True)(type("Config", bases, {}))
    declared = settings_of(section)["size"]
    assert (declared.key, declared.default, declared.meaning) == expected
    assert section().size == declared.default
    with pytest.raises(ValueError, match="at least 1"):
        declared.convert(0)
