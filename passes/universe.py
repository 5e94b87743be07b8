"""What stock xDSL tools see of this package. Everything loads on first use."""

from xdsl.universe import Universe

from ..dialects.registry import DIALECTS, lazily

_PASSES = {
    "convert-linalg-to-mx": ".linalg:ConvertLinalgToMX",
    "convert-mx-to-ace": ".ace.from_mx:ConvertMXToAce",
    "convert-mx-to-det": ".mx:ConvertMXToDet",
    "convert-mx-to-pto": ".pto_auto.from_mx:ConvertMXToPTO",
    "convert-ace-to-det": ".ace.to_det:ConvertAceToDet",
    "ace-assign-registers": ".ace.assign_registers:AceAssignRegisters",
    "convert-pto-to-det": ".pto.to_det:ConvertPTOToDet",
    "convert-trit-to-det": ".trit:ConvertTritToDet",
    "pto-schedule": ".pto_auto.scheduling:PtoSchedule",
    "convert-arith-to-det": ".convert_arith_to_det:ConvertArithToDet",
    "convert-scf-to-det": ".convert_scf_to_det:ConvertScfToDet",
    "det-group-copies": ".groups.copies:DetGroupCopies",
    "det-inline-launches": ".groups.inlining:DetInlineLaunches",
    "det-resume-tasks": ".det_resume_tasks:DetResumeTasks",
    "det-simplify": ".det_simplify:DetSimplify",
    "det-fuse-loops": ".det_fuse_loops:DetFuseLoops",
    "det-choose-arithmetic": ".contraction:DetChooseArithmetic",
    "det-tile-and-pack": ".contraction:DetTileAndPack",
    "det-split-loops": ".det_split_loops:DetSplitLoops",
    "det-vectorize-loops": ".det_vectorize_loops:DetVectorizeLoops",
    "det-expand-ops": ".det_expand_ops:DetExpandOps",
    "det-thread-loops": ".det_thread_loops:DetThreadLoops",
    "pto-fuse-ops": ".pto_auto.fusion:PtoFuseOps",
    "pto-plan-memory": ".pto_auto.memory_planning:PtoPlanMemory",
    "pto-insert-sync": ".pto_sync:PtoInsertSync",
    "pto-check-sync": ".pto_sync:PtoCheckSync",
    "pto-auto": ".pto_auto.pipeline:PtoAuto",
    "det-check-eligibility": ".governance.eligibility:DetCheckEligibility",
    "det-digest-ops": ".governance.digest_ops:DetDigestOps",
    "det-inline-calls": ".gpu.inlining:DetInlineCalls",
    "det-mark-overwritten": ".overwriting:DetMarkOverwritten",
    "det-contract-in-groups": ".gpu.contraction:DetContractInGroups",
    "det-map-to-groups": ".gpu.mapping:DetMapToGroups",
    "det-place-buffers": ".gpu.placement:DetPlaceBuffers",
    "lower-to-det": ".pipelines:LowerToDet",
    "lower-to-cpu": ".pipelines:LowerToCPU",
    "lower-to-gpu": ".gpu.pipeline:LowerToGPU",
}

UNIVERSE = Universe(all_dialects=DIALECTS, all_passes=lazily(__package__, _PASSES))
