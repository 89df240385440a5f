"""`cpuinfer render`"""

from cpuinfer.cli import options


def render(
    filenames: options.Filenames,
    output: options.ManifestFormat = "yaml",
    model_dirs: options.ModelDirs = None,
    namespace: options.ManifestNamespace = None,
    openshift: options.OpenShift = False,
    node_cpus: options.NodeCpus = None,
    node_arch: options.NodeArch = "amd64",
    node_features: options.NodeFeatures = None,
) -> None:
    """Print the objects that the operator would create.

    It needs no cluster. The API key is left empty, and a Route's certificate is left out.
    """
    from cpuinfer.cli import display, documents
    from cpuinfer.cli.offline import DescribedCluster, plan_services
    from cpuinfer.core.children.wanted import Credentials, children, first_traffic
    from cpuinfer.core.edits.publishing import listed
    from cpuinfer.core.objects import front
    from cpuinfer.core.objects.exposure import exposure, wanted_kind
    from cpuinfer.core.settings import Settings

    described = DescribedCluster(openshift, node_cpus, node_arch, node_features or [])
    objects = []
    for planned in plan_services(documents.read(filenames), namespace, described, model_dirs or []):
        # Any placeholder would be a working key for whoever applies this. An empty one admits nobody.
        objects += children(planned.service, planned.rendered, Credentials(api_key=""))
        traffic = first_traffic(planned.service, planned.rendered)
        models = listed(planned.service.spec, planned.rendered)
        objects += front.objects(planned.service, traffic, models, "", planned.cluster, Settings())
        if kind := wanted_kind(planned.service, planned.cluster, Settings()):
            objects.append(exposure(planned.service, kind))
    display.show_manifests(objects, output)
