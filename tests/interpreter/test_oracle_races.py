"""The independence check of `det.parallel`."""

import itertools

import numpy as np
import pytest
from oracle_programs import program

from t81.dialects.diagnostics import Fault
from t81.dialects.values import Stored


def race_of(call, *arguments):
    try:
        call(*arguments)
    except Fault as fault:
        assert fault.kind == "race"
        return fault
    return None


def test_the_message_names_both_accesses():
    body = """
      %two = det.constant 2 : index
      det.parallel %i < %two, %j < %two {
        %x = det.load %m[%j, %i] : memref<2x2xf32>
        det.store %x, %m[%i, %j] : memref<2x2xf32>
      }
      func.return
    """
    fault = race_of(program("%m: memref<2x2xf32>", body), np.zeros((2, 2), np.float32))
    assert str(fault) == (
        "test.mlir:3:7: error: expected independent iterations, found an element written at "
        "test.mlir:5:9 in iteration [0, 1] and read at test.mlir:4:9 in iteration [1, 0]"
    )


def test_nested_loops_against_every_pair_of_accesses():
    """Each innermost iteration loads and stores where a table says; -2 is clipped away."""
    body = """
      %two = det.constant 2 : index
      det.parallel %i < %two {
        det.for %round < %two {
          det.parallel %j < %two {
            %from = det.load %reads[%i, %round, %j] : memref<2x2x2xindex>
            %to = det.load %writes[%i, %round, %j] : memref<2x2x2xindex>
            %x = det.load %m[%from] clip : memref<?xi8>, vector<2xi8>
            det.store %x, %m[%to] clip : memref<?xi8>, vector<2xi8>
          }
        }
      }
      func.return
    """
    tables = "%reads: memref<2x2x2xindex>, %writes: memref<2x2x2xindex>"
    call, rng = program(f"%m: memref<?xi8>, {tables}", body), np.random.default_rng(6)
    outcomes = set()
    for _ in range(400):
        places = rng.integers(0, 7, (2, 2, 2, 2))
        places[rng.random(places.shape) < np.reshape([0.5, 0.8], (2, 1, 1, 1))] = -2
        accesses = [
            (point, writes, places[writes][point])
            for point in np.ndindex(2, 2, 2)
            for writes in (0, 1)
            if places[writes][point] >= 0
        ]
        fault = race_of(call, np.zeros(8, np.int8), *places)
        line = fault and fault.position.line
        assert line in first_racing_loops(accesses)
        outcomes.add(line)
    assert outcomes == {None, 3, 5}


def first_racing_loops(accesses):
    """The lines of the loops in which the first racing access races, or else `None`."""
    for count, ((i, round_, j), writes, place) in enumerate(accesses):
        lines = set()
        for (other_i, other_round, other_j), other_writes, other_place in accesses[:count]:
            if (writes or other_writes) and abs(place - other_place) < 2:
                if other_i != i:
                    lines.add(3)
                elif other_round == round_ and other_j != j:
                    lines.add(5)
        if lines:
            return lines
    return {None}


@pytest.mark.parametrize(("offset", "races"), [(0, False), (1, True), (4, True), (16, False)])
@pytest.mark.parametrize("source_type", ["memref<4xi32>", "tensor<4xi32>"])
def test_overlapping_arguments(source_type, offset, races):
    is_tensor = source_type.startswith("tensor")
    alias = "det.open %a : tensor<4xi32>"
    if not is_tensor:
        alias = "det.view %a() : memref<4xi32> to memref<4xi32>"
    body = f"""
      %four = det.constant 4 : index
      %source = {alias}
      det.parallel %i < %four {{
        %x = det.load %source[%i] : memref<4xi32>
        %low = det.trunci %x : i32 to i16
        %pair = det.broadcast %low : vector<2xi16>
        %j = det.addi %i, %i : index
        det.store %pair, %b[%j] : memref<8xi16>, vector<2xi16>
      }}
      func.return
    """
    memory = np.zeros(32, np.int8)
    source, target = memory[:16].view(np.int32), memory[offset : offset + 16].view(np.int16)
    call = program(f"%a: {source_type}, %b: memref<8xi16>", body)
    assert bool(race_of(call, Stored((4,), (source,)) if is_tensor else source, target)) == races


@pytest.mark.parametrize(("depth", "racing_line"), [(0, 6), (1, 6), (2, None)])
def test_scratch_is_private_to_the_iteration_that_allocates_it(depth, racing_line):
    allocations = ["", "", ""]
    allocations[depth] = "%scratch = det.alloc() : memref<index>"
    body = """%two = det.constant 2 : index
      {}
      det.parallel %i < %two {{
        {}
        det.parallel %j < %two {{
          {}
          det.store %j, %scratch[] : memref<index>
        }}
      }}
      func.return
    """
    fault = race_of(program("", body.format(*allocations)))
    assert (fault and fault.position.line) == racing_line


def test_a_contraction_reads_all_of_its_buffers():
    codes = "memref<1x2x2xi8>"
    body = f"""
      %zero = det.constant 0 : index
      %two = det.constant 2 : index
      %byte = det.constant 1 : i8
      det.parallel %i < %two {{
        det.store %byte, %m[%zero, %i, %zero] : {codes}
        %r = det.contract wrap 4 (i8, i8) %m, %m : {codes}, {codes} to memref<1x2x2xi32>
      }}
      func.return
    """
    fault = race_of(program(f"%m: {codes}", body), np.zeros((1, 2, 2), np.int8))
    assert "read at test.mlir:7:9 in iteration [0] and written at test.mlir:6:9" in fault.message


@pytest.mark.parametrize("counts", [*itertools.product((-1, 0), (-1, 2**62)), (2**62, -1)])
def test_an_empty_grid_runs_nothing(counts):
    body = "det.parallel %i < %m, %j < %n {\ndet.store %i, %out[] : memref<index>\n}\nfunc.return"
    out = np.array(7, np.int64)
    program("%m: index, %n: index, %out: memref<index>", body)(*np.int64(counts), out)
    assert out == 7
