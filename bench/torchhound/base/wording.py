"""Wording that messages and reports share."""


def counted(number: int, noun: str) -> str:
    return f"{number or 'no'} {noun}{'' if number in {0, 1} else 's'}"


def package_changes(control: dict[str, str], treatment: dict[str, str]) -> list[str]:
    return [
        f"{name} {control.get(name, 'absent')} → {treatment.get(name, 'absent')}"
        for name in sorted(control.keys() | treatment.keys())
        if control.get(name) != treatment.get(name)
    ]
