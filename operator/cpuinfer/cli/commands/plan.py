"""`cpuinfer plan`"""

from typing import TYPE_CHECKING, Annotated

import typer

from cpuinfer.cli import options

if TYPE_CHECKING:
    from cpuinfer.cli.offline import Planned

_BAR_WIDTH = 30


def plan(
    ctx: typer.Context,
    model: Annotated[str | None, typer.Argument(metavar="[MODEL]", help=options.MODEL_HELP)] = None,
    filenames: Annotated[
        list[str] | None,
        typer.Option(
            "--filename", "-f", metavar="FILE", help="In place of MODEL: YAML or JSON, or - for stdin. May be repeated."
        ),
    ] = None,
    revision: options.Revision = None,
    image: options.Image = None,
    max_model_len: options.MaxModelLen = None,
    cpu: options.Cpu = None,
    memory: options.Memory = None,
    assignments: options.Assignments = None,
    output: options.Output = None,
    model_dirs: options.ModelDirs = None,
    namespace: options.ManifestNamespace = None,
    openshift: options.OpenShift = False,
    node_cpus: options.NodeCpus = None,
    node_arch: options.NodeArch = "amd64",
    node_features: options.NodeFeatures = None,
) -> None:
    """Show the memory, context and threads that a service would get.

    Give a model as for deploy, or the service's file with -f. It needs no cluster. The Hub is read
    through HF_ENDPOINT and HF_TOKEN.
    """
    from cpuinfer.cli import display, documents
    from cpuinfer.cli.drafts import ModelOptions
    from cpuinfer.cli.offline import DescribedCluster, plan_services

    given = ModelOptions(revision, image, max_model_len, cpu, memory, assignments or [])
    if mistake := _usage_mistake(model, filenames, sets_fields=given != ModelOptions()):
        ctx.fail(mistake)
    objects = [given.manifest(model, None, namespace, {})] if model else documents.read(filenames or [])
    described = DescribedCluster(openshift, node_cpus, node_arch, node_features or [])
    services = plan_services(objects, namespace, described, model_dirs or [])
    if output:
        plans = [planned.rendered.plan.to_json() for planned in services]
        display.show_data(plans if len(plans) > 1 else plans[0], output)
        return
    for index, planned in enumerate(services):
        print(end="\n" if index else "")
        _show(planned)


def _usage_mistake(model: str | None, filenames: list[str] | None, *, sets_fields: bool) -> str | None:
    if model and filenames:
        return "Give either a model or -f, not both."
    if not model and not filenames:
        return "Give a model, such as OWNER/NAME, or a file with -f."
    if filenames and sets_fields:
        return "Options that set a field of the spec are only for a model. With -f, set the field in the file."
    # A path such as examples/tinyllama.yaml has the form of a model's name too.
    if model and "://" not in model and (model == "-" or model.endswith((".yaml", ".yml", ".json"))):
        return f"{model} looks like a file. Write -f {model}, or hf://{model} if it is a model."
    return None


def _show(planned: "Planned") -> None:
    from rich.text import Text

    from cpuinfer.api.quantity import GIB, MIB
    from cpuinfer.cli import display
    from cpuinfer.cli.memory_rows import memory_rows

    summary = planned.rendered.plan
    rows = memory_rows(planned.memory_parts, summary)
    largest = max(row.mebibytes for row in rows)
    cells = []
    for label, size, is_total in rows:
        if is_total:
            cells.append(
                [Text(f"= {label}", "bold"), Text(f"{size}Mi", "bold"), Text(f"{size * MIB / GIB:.2f}Gi", "dim")]
            )
        else:
            cells.append([Text(label), Text(f"{size}Mi"), Text("█" * round(_BAR_WIDTH * size / largest), "cyan")])
    display.show(
        Text.assemble((planned.service.name, "bold"), f"  {planned.service.spec.model.uri}"),
        *display.section("Plan", display.plan_table(summary)),
        *display.section("Memory", display.table(cells, right=[1])),
        *display.section("Notes", display.bullets(summary.notes)),
    )
