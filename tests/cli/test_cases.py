import json

from tests import in_process, toy

cli = in_process.cli

SUITE = """
def make(*tags):
    case = lambda torch: torch.rest
    case.tags = tags
    return case

globals()["bench_test_eval[net-eager]"] = make("eval", "vision")
globals()["bench_test_train[net-eager]"] = make("train", "vision")
bench_test_evaln = make("eval", "[red]")
bench_one, bench_set = make(), make()
bench_one.tags, bench_set.tags = "eval", {"b", "a"}
"""


def listed(cli, *options):
    return {
        case["name"]: case["tags"]
        for case in json.loads(cli("cases", *options, "--format", "json").stdout)["cases"]
    }


def test_cases_are_listed_and_chosen_without_their_framework(cli, suite):
    suite.write_text(SUITE)

    everything = listed(cli, "--suite", suite)

    assert (len(everything), everything["one"], everything["set"]) == (5, ["eval"], ["a", "b"])
    assert listed(cli, "--suite", suite, "-k", "eval[n") == {"test_eval[net-eager]": ["eval", "vision"]}
    assert list(listed(cli, "--suite", suite, "--tag", "vision", "--tag", "train")) == [
        "test_train[net-eager]"
    ]
    assert "eval [red]" in cli("cases", "--suite", suite).stdout


def test_the_speed_stats_suite_has_oneflows_thirteen_cases(cli):
    sizes = [f"{model}[bs{batch}]" for model in ("resnet50", "resnet50_ddp") for batch in (16, 8, 4, 2, 1)]
    loaders = [f"data_loader[workers{workers}]" for workers in (1, 4, 8)]
    assert set(listed(cli, "--suite", "speed_stats")) == {*sizes, *loaders}


def test_a_suite_that_imports_its_build_needs_one(cli, suite, tmp_path):
    refused = cli("cases", "--suite", suite)

    assert refused.returncode == 2
    assert "No module named 'toy'. Name a build that has it with --build" in refused.stderr
    assert list(listed(cli, "--suite", suite, "--build", toy.make_wheel(tmp_path))) == ["rest", "work"]


def test_ab_measures_only_the_tagged_cases_and_names_the_tags_that_exist(cli, suite, tmp_path):
    suite.write_text(SUITE)
    ab = "ab", *[toy.make_wheel(tmp_path)] * 2, "--suite", suite

    done, refused = cli(*ab, "--tag", "train", "--format", "json"), cli(*ab, "--tag", "trian")

    assert {row["case"] for row in json.loads(done.stdout)["rows"]} == {"test_train[net-eager]"}
    assert refused.returncode == 2
    assert "no tag 'trian', only [red], a, b, eval, train, vision" in refused.stderr
