"""A device that fails in the middle of a run."""

import pytest
from support.devices import faulty_opencl
from support.events import simulate
from support.server import Server

MENU = "producer hcal { offload }\nfilter lit = any(HcalHit)\npath Lit = lit"


@pytest.mark.parametrize("fault", ["clEnqueueNDRangeKernel:9:-5", "clWaitForEvents:5:-2"])
def test_the_run_ends_in_an_error_that_names_the_producer(bench, fault):
    bench.write(MENU, hcal='backend: "hcal" max_batch_size: 1')
    simulate(bench.input, 12, "--detectors=hcal", "--truth=none", pileup=1)
    refusal = bench.refusal("--device=opencl", **faulty_opencl(fault))
    assert "producer 'hcal': " in refusal and "the device" in refusal and "Accepted" not in refusal


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_a_servers_failing_device_is_not_blamed_on_the_events(bench, protocol):
    fault = faulty_opencl("clEnqueueNDRangeKernel:9:-9999")  # a code that says nothing
    wrapper = ["env", *(f"{name}={value}" for name, value in fault.items())]
    simulate(bench.input, 12, "--detectors=hcal", "--truth=none", pileup=1)
    models = {"hcal": 'backend: "hcal" max_batch_size: 1'}
    with Server(models, "--device=opencl", wrapper=wrapper) as server:
        address = f"server {protocol}://{getattr(server, protocol)}"
        refusal = bench.write(MENU.replace("offload", address)).refusal()
    assert "producer 'hcal': " in refusal and "-9999" in refusal
