"""What `cmake --install` puts in a prefix. The packages are tested in tests/vm/packages."""

import gzip
import re
import subprocess

import pytest
from conftest import NOBODY, require_root
from harness import ROOT


def test_the_demos_job_and_the_template_need_nothing_of_the_checkout(programs, pool):
    require_root()
    pool.add_agent("--dedicated")
    ann = pool.add_user("ann", prefix=["unshare", "--mount", "sh", "-ec", 'mount -t tmpfs none "$0"; exec "$@"', ROOT])
    (ann.work / "a.txt").write_text("some text")
    ann.call("run", "gzip", "-k", "{}", ":::", "a.txt")
    assert gzip.decompress((ann.work / "a.txt.gz").read_bytes()) == b"some text"

    line = next(line for line in ann.out("plugin", "new", "mine").splitlines() if line.startswith("  cc "))
    subprocess.run([*ann.prefix, "sh", "-c", line], cwd=ann.work / "mine", check=True)
    assert ann.out("run", "--plugin", "mine/mine.so", "below=1000") == "871 takes 178 steps\n"


def test_the_units_are_valid_and_name_the_installed_programs(programs):
    units = sorted((programs.parent / "lib/systemd/system").iterdir())
    done = subprocess.run(["systemd-analyze", "verify", "--man=no", *units], capture_output=True, text=True)
    assert done.returncode == 0 and "fallow" not in done.stderr, done.stderr
    assert f'ExecStart="{programs}/fallow-agentd"' in units[0].read_text()


def test_every_command_has_a_man_page_with_all_its_options(programs):
    pages = {path.name.split(".")[0]: path for path in programs.parent.glob("share/man/man?/*")}
    table = subprocess.check_output([programs / "fallow", "--help"], text=True).partition("Example")[0]
    listed = re.findall(r"^  ([a-z]+)  ", table, re.M)
    assert len(listed) == table.count("\n  ")
    calls = [["fallow", word] for word in listed] + [["fallow-agentd"], ["fallow-agentd", "enrol"],
                                                     ["fallow-coordinator", "invite"], ["fallow-coordinator", "drain"]]
    for program, *words in calls:
        told = subprocess.check_output([programs / program, *words, "--help"], text=True)
        page = gzip.decompress(pages["-".join([program, *words])].read_bytes())
        shown = subprocess.run(["groff", "-man", "-ww", "-Tascii", "-P-cbou"], input=page, capture_output=True)
        assert shown.stderr == b""
        assert all(option in shown.stdout.decode() for option in re.findall(r"--[a-z-]+", told))


def test_the_installed_manual_has_no_dead_link(programs):
    links = [page.parent / target for page in (programs.parent / "share/doc/fallow").rglob("*.md")
             for target in re.findall(r"]\((?!https?:)([^)#]+)", page.read_text())]
    assert len(links) > 50 and [link for link in links if not link.exists()] == []


BASH = 'source "$0"/bash-completion/completions/fallow; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _fallow; ' \
       'echo "${COMPREPLY[*]}"'
# These stand in for the two parts of zsh's completion system that work only at a prompt.
ZSH = 'compadd() { shift; print -- ${(M)@:#$PREFIX*} }; _files() { print }; words=("$@") CURRENT=$# PREFIX=$@[-1]; ' \
      'source $0/zsh/vendor-completions/_fallow'


@pytest.mark.parametrize("shell, script", [("bash", BASH), ("zsh", ZSH)], ids=["bash", "zsh"])
def test_completion(programs, shell, script):
    for line, offered in {"fallow ru": "run", "fallow run --tim": "--time-limit", "fallow run gzip ": "",
                          "fallow run --k": "--keep-order",
                          "fallow plugin ": "new list help", "fallow-coordinator invite a": "agent admin",
                          "fallow-agentd --cores 2 --pol": "--policy", "fallow-agentd e": "enrol"}.items():
        words = [shell, "-c", script, programs.parent / "share", *line.split(" ")]
        assert subprocess.check_output(words, text=True).strip() == offered


def test_enrol_refuses_tokens_that_are_not_for_a_service(programs, pool):
    for token, cause in (("nonsense", "not a token"), (pool.invite("user"), "for a person"),
                         (pool.invite("agent", "--for", "ann"), "personal agent")):
        done = subprocess.run([*NOBODY, programs / "fallow-agentd", "enrol", "-"], input=token, capture_output=True,
                              text=True)
        assert done.returncode == 2 and cause in done.stderr
