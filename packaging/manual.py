"""Writes man pages, shell completion and example settings from what the built programs print.

Usage: manual.py BIN OUT
"""

import gzip
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

SECTIONS = {"fallow": 1, "fallow-agentd": 8, "fallow-coordinator": 8}
SETTINGS = {"fallow-agentd": "agent.conf", "fallow-coordinator": "coordinator.conf"}
# An indented term, and what it means. One as long as "--checkpoint-signal SIG" may leave a single space.
ENTRY = re.compile(r"  (\S.*?)  +(\S.*)|  (--\S+ [A-Z]+) (\S.*)")
EXIT_STATUS = "0 done, 1 a task or the program failed, 2 wrong call or input, 3 pool unreachable."

BASH = """\
# Completion for fallow's programs, made from their --help.
_fallow() {
    local program=${COMP_WORDS[0]##*/} current=${COMP_WORDS[COMP_CWORD]} options='' words='' command=''
    ((COMP_CWORD == 1)) || [[ ${COMP_WORDS[1]} == -* ]] || command=" ${COMP_WORDS[1]}"
    case $program$command in
%s
    esac
    if [[ $current == -* ]]; then
        words=$options
    elif [[ ${COMP_WORDS[COMP_CWORD - 1]} != "${command# }" ]] && ((COMP_CWORD > 1)); then
        words=''
    fi
    # shellcheck disable=SC2207 # zsh has no mapfile
    COMPREPLY=($(compgen -W "$words" -- "$current"))
}
complete -o default -F _fallow %s
"""

ZSH = """\
#compdef %s
# Made from the programs' --help.
local options_here words_here command_here=
(( CURRENT == 2 )) || [[ $words[2] == -* ]] || command_here=" $words[2]"
case ${words[1]:t}$command_here in
%s
esac
if [[ $PREFIX == -* ]]; then
    compadd -- ${=options_here}
elif [[ -n $words_here ]] && (( CURRENT == 2 + (${#command_here} > 0) )); then
    compadd -- ${=words_here}
else
    _files
fi
"""


@dataclass
class Command:
    call: str
    text: str
    below: list["Command"]

    @property
    def page(self) -> str:
        return self.call.replace(" ", "-")

    @property
    def section(self) -> int:
        return SECTIONS[self.call.split()[0]]

    @property
    def usage(self) -> str:
        found = re.match(r"Usage: (.*\n(?:   +.*\n)*)", self.text)
        if not found:
            raise ValueError(f"`{self.call} --help` does not start with its usage")
        return found[1]

    @property
    def body(self) -> str:
        return self.text.split(self.usage, 1)[1]

    def options(self) -> list[str]:
        terms = re.findall(r"^  (-[^\s,]+(?:, -[^\s,]+)*)", self.body, re.M)
        return sorted({"--help", *re.findall(r"--[a-z][a-z-]*", " ".join([self.usage, *terms]))})

    def words(self) -> list[str]:
        """What may follow directly: its commands, or the fixed words of its usage."""
        if self.below:
            return [command.call.split()[-1] for command in self.below]
        choices = self.usage.splitlines()[0].removeprefix(self.call)
        return re.findall(r"(?:^ |\| ?)([a-z]+)\b", re.sub(r"\[[^]]*]", "", choices))


def output_of(*command: object) -> str:
    """Empty if it fails."""
    done = subprocess.run([str(word) for word in command], stdin=subprocess.DEVNULL, capture_output=True, text=True,
                          env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}, check=False)
    return done.stdout if done.returncode == 0 else ""


def explore(program: Path) -> Command:
    """A word of its usage or its table is a command if it has a --help of its own."""
    top = Command(program.name, output_of(program, "--help"), [])
    words = re.findall(r"(?<=[ |])[a-z]+\b", top.usage) + re.findall(r"^  ([a-z]+) ", top.body, re.M)
    for word in dict.fromkeys(words):
        text = output_of(program, word, "--help")
        if text != top.text and text.startswith(f"Usage: {program.name} "):
            top.below.append(Command(f"{program.name} {word}", text, []))
    return top


def escaped(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq").replace("~", r"\(ti")
    return r"\&" + re.sub(r"`([^`]*)`", r"\\fB\1\\fR", text).replace("`", r"\(ga")


def paragraph(text: str) -> list[str]:
    lines = text.splitlines()
    if re.fullmatch(r"Examples?:", lines[0]):
        return [".SH EXAMPLES", ".nf", *(escaped(line[2:]) for line in lines[1:]), ".fi"]
    if lines[0].startswith("  {"):
        return [".PP", ".nf", *map(escaped, lines), ".fi"]
    out = [".PP"]
    for line in lines:
        if entry := ENTRY.fullmatch(line):
            out += [".TP", rf"\fB{escaped(entry[1] or entry[3])}\fR", escaped(entry[2] or entry[4])]
        elif line.startswith("  -"):
            out += [".TP", rf"\fB{escaped(line.strip())}\fR"]
        else:
            out.append(escaped(line.strip()))
    return out


def man_page(command: Command, related: list[Command], version: str) -> str:
    summary = re.split(r"[.:;]\s", command.body)[0].replace("\n", " ")
    out = [f'.TH {command.page.upper()} {command.section} "" "{version}" "fallow manual"', ".nh", ".ad l",
           ".SH NAME", rf"{command.page} \- {escaped(summary[0].lower() + summary[1:])[2:]}",
           ".SH SYNOPSIS", ".nf", *(escaped(line.strip()) for line in command.usage.splitlines()), ".fi",
           ".SH DESCRIPTION"]
    for text in command.body.strip("\n").split("\n\n"):
        out += paragraph(text)
    if "Exit status" not in command.text:
        out += [".SH EXIT STATUS", EXIT_STATUS]
    if command.call in SETTINGS:
        out += [".SH FILES", ".TP", f"/etc/fallow/{SETTINGS[command.call]}",
                "The options above, as keys. SIGHUP reloads it; a mistake leaves the settings as they were."]
    others = ", ".join(rf"\fB{other.page}\fR({other.section})" for other in related if other is not command)
    return "\n".join([*out, ".SH SEE ALSO", others, ""])


def cases(commands: list[Command], suffix: str) -> str:
    return "\n".join(f"    '{command.call}') options{suffix}='{' '.join(command.options())}' "
                     f"words{suffix}='{' '.join(command.words())}' ;;" for command in commands)


def main(programs: Path, out: Path) -> None:
    tops = [explore(programs / name) for name in SECTIONS]
    commands = [command for top in tops for command in (top, *top.below)]
    version = output_of(programs / "fallow", "--version").strip()

    shutil.rmtree(out / "man", ignore_errors=True)
    for command in commands:
        path = out / "man" / f"man{command.section}" / f"{command.page}.{command.section}.gz"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(man_page(command, tops + command.below, version).encode(), mtime=0))
    for name, file in SETTINGS.items():
        (out / file).write_text(output_of(programs / name, "--example-config"))
    (out / "_fallow").write_text(ZSH % (" ".join(SECTIONS), cases(commands, "_here")))
    (out / "fallow.bash").write_text(BASH % (cases(commands, ""), " ".join(SECTIONS)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
