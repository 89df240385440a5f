"""`cpuinfer explain`, on logs as people save them."""

import gzip
import json
import os
import re
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from cpuinfer.cli import app
from cpuinfer.cli.errors import CommandError
from cpuinfer.cli.explaining.dialects import DIALECTS
from cpuinfer.cli.explaining.saved_logs import KEPT_CHARACTERS
from cpuinfer.core.engines.llamacpp import crashes as llamacpp
from cpuinfer.core.engines.registry import ENGINES
from cpuinfer.core.engines.vllm import crashes as vllm
from support.crash_logs import ENGINE_KILLED, FIPS, START, TOO_FEW_NUMA_NODES, TRUNCATED_GGUF, VALIDATION_ERROR

TIME = "2026-01-02T03:04:05.123456789Z"
HEALTHY = f'{START}(APIServer pid=1) INFO:     10.0.0.1:5 - "GET /health HTTP/1.1" 200 OK\n'


def run(log, *flags):
    result = CliRunner().invoke(app, ["explain", *flags], input=log, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def explained(log, *flags):
    return json.loads(run(log, "-o", "json", *flags))


def each_line(form):
    return lambda log: "".join(form.format(line) + "\n" for line in log.splitlines())


FORMS = {
    "timestamps": each_line(TIME + " {}"),
    "prefix": each_line("[pod/llm-6d9f-x2x/vllm] {}"),
    "prefix and timestamps": each_line(f"[pod/llm-0/vllm] {TIME} {{}}"),
    "compose": each_line("llm-1  | {}"),
    "compose in colour": each_line(f"\x1b[36mllm_1  | \x1b[0m{TIME} {{}}"),
    "kubelet": each_line("2026-01-02T03:04:05.1+01:00 stderr F {}"),
    "journal": each_line("Jan  2 03:04:05 host llm[71]: {}"),
    "docker's file": lambda log: "\n".join(json.dumps({"log": line + "\n"}) for line in log.splitlines()),
    "colour": each_line("\x1b[1;31m{}\x1b[0m"),
    "windows": lambda log: log.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": lambda log: log.replace("\n", "\r\n").encode("utf-16"),
    "web console": lambda log: log.replace(" ", "\N{NO-BREAK SPACE}"),
    "stray bytes": lambda log: b"\xe9\x00\n" + log.encode(),
    "huge": lambda log: ("x" * 100_000 + "\n") * (3 * KEPT_CHARACTERS // 100_000) + log,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("log", "engine", "reason"),
    [(VALIDATION_ERROR, "vllm", "UnsupportedModel"), (TRUNCATED_GGUF, "llamacpp", "CorruptModel")],
    ids=["vllm", "llamacpp"],
)
def test_a_log_says_the_same_however_it_was_saved(log, engine, reason, form):
    plain = explained(log)
    assert (plain["engine"], plain["reason"]) == (engine, reason)
    assert explained(FORMS[form](log)) == plain


def test_a_file_is_explained_also_in_the_engines_own_terms(tmp_path):
    (tmp_path / "log").write_text(TOO_FEW_NUMA_NODES)
    text = run(None, "-f", str(tmp_path / "log"))
    assert text.startswith("ThreadBindingFailed\nvLLM stopped: AssertionError: Not enough allowed NUMA nodes")
    assert re.search(r"engine.tensorParallelSize +--tensor-parallel-size", text)


def test_every_field_in_a_cure_is_translated():
    symptoms = {"vllm": (*vllm.SYMPTOMS, *vllm.ROOT_SYMPTOMS), "llamacpp": llamacpp.SYMPTOMS}
    for name in ENGINES:
        cures = " ".join(way_out or reason.way_out for _, reason, way_out in symptoms[name])
        assert (
            set(re.findall(r"\b(?:model|engine|runtime|resources|pod)\.[\w.]*\w", cures)) - DIALECTS[name].fields.keys()
            == set()
        )


@pytest.mark.parametrize(
    ("log", "engine", "reason"),
    [
        (FIPS, "vllm", "UnsupportedImage"),
        ("error: invalid argument: --fast\n", "llamacpp", "UnrecognizedArgument"),
        ("0.00.001.000 E gguf_init_from_file: failed (Permission denied)\n", "llamacpp", "PermissionDenied"),
        ("PermissionError: [Errno 13] Permission denied: '/cache'\n", "vllm", "PermissionDenied"),
        (HEALTHY + "cpuinfer: a trial request failed: 404 Not Found\n", "vllm", "TrialFailed"),
        (HEALTHY + "Killed\n", "vllm", "OutOfMemory"),
    ],
)
def test_the_engine_is_found_from_the_log(log, engine, reason):
    found = explained(log)
    assert (found["engine"], found["reason"]) == (engine, reason)


def test_a_quote_survives_an_ascii_locale():
    command = [sys.executable, "-c", "from cpuinfer.cli import main; main()", "explain", "-o", "json"]
    log, env = "KeyError: 'modèle'\n".encode(), os.environ | {"PYTHONIOENCODING": "ascii"}
    printed = subprocess.run(command, input=log, env=env, capture_output=True, check=True).stdout
    assert "modèle" in json.loads(printed)["message"]


def test_the_engine_can_be_named():
    assert explained("error: Permission denied\n", "--engine", "llamacpp")["engine"] == "llamacpp"


def test_other_containers_are_not_blamed():
    others = "db-1  | mkdir: Permission denied\n" + each_line("llm-2  | {}")(HEALTHY * 9)
    mixed = "".join(f"llm-1  | {line}\n{others}" for line in VALIDATION_ERROR.splitlines())
    assert explained(mixed) == explained(VALIDATION_ERROR)


def test_the_last_run_that_failed_is_explained():
    assert explained(TOO_FEW_NUMA_NODES + ENGINE_KILLED + HEALTHY)["reason"] == "OutOfMemory"


@pytest.mark.parametrize(("code", "reason"), [("137", "OutOfMemory"), ("132", "IllegalInstruction")])
def test_the_exit_code_explains_a_log_that_just_ends(code, reason):
    assert explained(HEALTHY, "--exit-code", code)["reason"] == reason


@pytest.mark.parametrize("log", [START + "KeyError: 'hf_abcdefghijkl'\n", "0.00.001.000 E KeyError: 'hf_abcdefghijkl'"])
def test_an_unknown_error_is_quoted_with_no_token_and_no_invented_exit_code(log):
    found = explained(log)
    assert found["reason"] == "Crashed"
    assert found["message"].endswith("has no known cure: KeyError: '***'.")


@pytest.mark.parametrize(
    ("log", "flags", "words"),
    [
        (HEALTHY, [], "shows no failure"),
        ("", [], "stdin is empty"),
        (gzip.compress(FIPS.encode()), [], "compressed"),
        (None, ["-f", "absent.log"], "Cannot read absent.log"),
    ],
    ids=["healthy", "empty", "gzip", "absent"],
)
def test_what_cannot_be_explained_is_an_error(log, flags, words):
    with pytest.raises(CommandError, match=words):
        run(log, *flags)
