"""The patch: every edit to Torch-TensorRT, grouped into features, one for each commit.

Each feature adds whole modules of core/, and works without the later features.
A name in an edit's code is imported from the module that `IMPORTS` gives for it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from .anchors import (
    Assigning,
    Calling,
    First,
    IfTesting,
    LoopCalling,
    Returning,
    Start,
    StartOf,
    Using,
)
from .declarations import AddConstant, AddEntry, AddField, AddParameter, AddToMethod
from .edits import (
    Around,
    Decorate,
    InHandler,
    Insert,
    PassResult,
    Place,
    Redirect,
    Release,
    Remove,
    ReplaceBody,
    SetThrough,
    SourceEdit,
)

OLDEST, NEWEST = (2, 11), (2, 15)


@dataclass(frozen=True, eq=False)
class Feature:
    name: str
    modules: tuple[str, ...]  # of core/, first needed here
    edits: tuple[SourceEdit, ...]
    # Upstream's modules and functions that the fork removes, if nothing uses them any more.
    obsolete: tuple[Place, ...] = ()


# fmt: off
_COMPILER = "dynamo/_compiler.py"
_BACKENDS = "dynamo/backend/backends.py"
_LOWERING = "dynamo/lowering/passes/_aten_lowering_pass.py"
_INTERPRETER = "dynamo/conversion/_TRTInterpreter.py"
_UTILS = "dynamo/conversion/converter_utils.py"
_MUTABLE = "dynamo/runtime/_MutableTorchTensorRTModule.py"
_FAST = "dynamo/partitioning/_adjacency_partitioner.py"
_GLOBAL = "dynamo/partitioning/_global_partitioner.py"
_DEBUGGER = "dynamo/debug/_Debugger.py"

COMPILE = Place(_COMPILER, "compile")
CROSS_COMPILE = Place(_COMPILER, "cross_compile_for_windows")
TO_ENGINE = Place(_COMPILER, "convert_exported_program_to_serialized_trt_engine")
EXPORT_PATHS = (COMPILE, CROSS_COMPILE, TO_ENGINE)
COMPILE_MODULE = Place(_COMPILER, "compile_module")
REFIT = Place("dynamo/_refit.py", "refit_module_weights")
BACKEND = Place(_BACKENDS, "aot_torch_tensorrt_aten_backend")
PRETRACED = Place(_BACKENDS, "_pretraced_backend")
FRONT_DOORS = (Place("_compile.py", "compile"), Place("_compile.py", "convert_method_to_trt_engine"))
DEFAULTS = Place("dynamo/_defaults.py")
SETTINGS = Place("dynamo/_settings.py", "CompilationSettings")
PASS_MANAGER = Place("dynamo/lowering/passes/pass_manager.py", "DynamoPassManager.__call__")
PRE_LOWERING = Place(_LOWERING, "pre_export_lowering")
POST_LOWERING = Place(_LOWERING, "post_lowering")
RUN_NODE = Place(_INTERPRETER, "TRTInterpreter.run_node")
RUN_BRANCH_NODE = Place("dynamo/conversion/_SubgraphInterpreter.py", "TRTSubgraphInterpreter.run_node")
REGISTRY = Place("dynamo/conversion/_ConverterRegistry.py", "ConverterRegistry.__getitem__")
CONTEXT = Place("dynamo/conversion/_ConversionContext.py", "ConversionContext")
CACHE_KEY = Place("dynamo/_engine_cache.py", "BaseEngineCache.get_hash")
SUPPORT_TESTS = (Place(_GLOBAL, "TorchTensorRTOperatorSupport.is_node_supported"), Place(_FAST, "OpSupportTester.is_node_supported"))
HOOKS_TYPE = "Union[GraphHook, Sequence[GraphHook]]"
Places = Place | tuple[Place, ...]


def option(name: str, annotation: str, default: str, doc: str) -> Iterator[SourceEdit]:
    """A compile option that is neither compared nor printed with the settings."""
    constant = name.upper()
    yield AddConstant(f"{constant} = {default}", Assigning("DRYRUN"), inside=DEFAULTS)
    yield AddField(name, annotation, f"field(default={constant}, repr=False, compare=False)", doc, inside=SETTINGS)
    yield AddParameter(name, annotation, f"_defaults.{constant}", doc, inside=EXPORT_PATHS)
    yield AddEntry(name, Assigning("compilation_options"), inside=EXPORT_PATHS)


def stage(call: str, phase: str, graph: str, inside: Places) -> SourceEdit:
    """One of the main stages."""
    context = f'hooks.stage("{call}", Phase.{phase}, {graph}, settings)'
    return Around(call, context, "stage.result", inside=inside, optional=True)


def step(call: str, inside: Places, phase: str = "", graph: str = "{0}", since: Release = (0, 0)) -> Around:
    """Any other call that may change the graph. By default it belongs to the present phase."""
    arguments = filter(None, (f'"{call.rpartition(".")[2]}"', graph, phase and f"Phase.{phase}"))
    return Around(call, f"steps.stage({', '.join(arguments)})", "stage.result", inside=inside, since=since, optional=True)


GRAPH_HOOKS = Feature("graph_hooks", ("hook_info", "hook_calls", "hooks"), (
    *option("graph_hooks", HOOKS_TYPE, "()", "Functions to call as hook(gm, info) with the graph after each stage of the compile. They must not edit it, and are not saved with the engine."),
    AddToMethod("__post_init__", "self.graph_hooks = checked_hooks(self.graph_hooks)", inside=SETTINGS),
    Insert('# Hooks that were assigned after __init__ must stay out of pickles too\nstate["graph_hooks"] = checked_hooks(self.graph_hooks)', after=Calling("__dict__.copy"), inside=Place(SETTINGS.file, "CompilationSettings.__getstate__")),
    Insert("settings = hooks.without_hooks(settings)  # the runtime module stores them", after=Calling("interpret_module_to_result"), inside=Place("dynamo/conversion/_conversion.py", "convert_module")),
    Redirect("_pass", "hooks.run_pass", "self, {}", inside=PASS_MANAGER),
    stage("run_decompositions", "DECOMPOSITION", "{self}", EXPORT_PATHS),
    stage("aot_export_joint_simple", "DECOMPOSITION", "gm", PRETRACED),
    *(stage(f"{kind}_partition", "PARTITION", "{0}", COMPILE_MODULE) for kind in ("fast", "global", "resource")),
    Insert("hooks.show_submodules(partitioned_module, settings)\n", before=LoopCalling("convert_module"), inside=COMPILE_MODULE),
))

WHOLE_COMPILE = Feature("whole_compile", ("scope", "compile_info", "graph_state", "compile_run", "compiles"), (
    # Debugger changes the keyword defaults of the function under its decorator, so ours goes outside.
    Decorate("compiles.entry_point", outermost=True, inside=COMPILE_MODULE),
    Decorate("compiles.entry_point", inside=(*EXPORT_PATHS, BACKEND, PRETRACED, PASS_MANAGER)),
    Insert("compiles.start(exported_program, settings, trt_arg_inputs, trt_kwarg_inputs)", before=Calling("pre_export_lowering"), inside=EXPORT_PATHS),
    Insert("compiles.start_or_continue(gm, settings, sample_arg_inputs, sample_kwarg_inputs, Phase.PARTITION)", before=Start(), inside=COMPILE_MODULE),
    Insert("compiles.start_passes(self, gm, settings)", before=Start(), inside=PASS_MANAGER),
    Insert("compiles.enter_submodule(name, submodule)", after=First(IfTesting("submodule_node_dict")), inside=COMPILE_MODULE),
    Insert("\ncompiles.enter_phase(Phase.FINALIZE, partitioned_module)", after=LoopCalling("convert_module"), inside=COMPILE_MODULE),
    Insert("compiles.start(gm, settings, sample_inputs)", after=Calling("parse_dynamo_kwargs"), inside=BACKEND),
    Insert("compiles.begin_aot_autograd(gm)", before=Calling("aot_autograd"), inside=BACKEND),
    Insert("compiles.resume_backend(gm, settings, sample_inputs)\n", before=Start(), inside=PRETRACED),
    InHandler("RuntimeError", "compiles.report_failure(error)", inside=PRETRACED),
))

BUILDS = Feature("builds", ("naming", "tensorrt_types", "converted", "tensorrt_log", "builds"), (
    AddField("converted_nodes", "ConvertedNodes", "field(default_factory=ConvertedNodes)", "What each node converted so far has become: its result, layers and converter", inside=CONTEXT),
    Around("super().run_node", "self.ctx.converted_nodes.add(self.ctx, n)", "converted.result", inside=RUN_NODE),
    Around("super().run_node", "self.ctx.converted_nodes.add(self.ctx, n)", "converted.result", inside=RUN_BRANCH_NODE, since=(2, 15)),
    Insert("self.ctx.converted_nodes.note_converter(converter)", before=IfTesting("calling_convention"), inside=tuple(Place(_INTERPRETER, f"TRTInterpreter.call_{kind}") for kind in ("function", "method", "module"))),
    Around("_construct_trt_network_def", "builds.converting(self.ctx)", inside=Place(_INTERPRETER, "TRTInterpreter.run")),
    Around("convert_module", "builds.stage({name}, {0}, {1})", "stage.result", inside=COMPILE_MODULE),
    Around("interpret_module_to_result", 'builds.stage("interpret_module_to_result", {0}, {1})', "stage.result", inside=TO_ENGINE),
    AddConstant("# Functions to call with every message of TensorRT's, whatever the log level\nMESSAGE_LISTENERS: list[Callable[[Any, str], None]] = []", Assigning("_LOGGER"), inside=Place("logging.py")),
    Insert("for listener in tuple(MESSAGE_LISTENERS):\n    listener(severity, msg)\n", before=Start(), inside=Place("logging.py", "_TRTLogger.log")),
))

HOOK_BLOCKS = Feature("hook_blocks", ("hook_blocks",), (
    Insert("hook_blocks.check_front_end(module, ir, kwargs)", before=Calling("_get_target_fe"), inside=FRONT_DOORS),
    AddParameter("graph_hooks", HOOKS_TYPE, "GRAPH_HOOKS", "Graph hooks for every compile and refit inside the context.", inside=Place(_DEBUGGER, "Debugger.__init__")),
    Insert("self.graph_hooks = checked_hooks(graph_hooks)", before=Start(), inside=Place(_DEBUGGER, "Debugger.__init__")),
    Insert("self._context_stack.enter_context(hook_blocks.using_hooks(self.graph_hooks))", after=Calling("ExitStack"), inside=Place(_DEBUGGER, "Debugger.__enter__")),
    Around("torch.save", "hook_blocks.hooks_left_out(module.additional_settings)", inside=Place(_MUTABLE, "MutableTorchTensorRTModule.save")),
    Around("refit_module_weights", 'hook_blocks.using_hooks(self.additional_settings.get("graph_hooks", ()))', inside=Place(_MUTABLE, "MutableTorchTensorRTModule.refit_gm")),
    Decorate("compiles.entry_point", inside=REFIT),
    Insert("compiles.start(new_weight_module, settings, arg_inputs, kwarg_inputs)", before=Calling("pre_export_lowering"), inside=REFIT),
    stage("run_decompositions", "DECOMPOSITION", "{self}", REFIT),
    *(stage(f"{kind}_partition", "PARTITION", "{0}", REFIT) for kind in ("fast", "global")),
    Insert("hooks.show_submodules(new_partitioned_module, settings)\n", before=LoopCalling("_refit_single_trt_engine_with_gm"), inside=REFIT),
    Insert("compiles.enter_submodule(name, new_submodule)", before=Calling("construct_submodule_inputs"), inside=REFIT),
    Around("_refit_single_trt_engine_with_gm", "builds.stage(name, {0}, {input_list}, is_refit=True)", inside=REFIT),
    Insert("\ncompiles.enter_phase(Phase.FINALIZE, new_partitioned_module)", after=LoopCalling("_refit_single_trt_engine_with_gm"), inside=REFIT),
))

OTHER_STAGES = Feature("other_stages", ("steps",), (
    step("inline_autocast_regions", PRE_LOWERING, since=(2, 15)),
    step("remove_alias_from_exported_program", (*EXPORT_PATHS, REFIT), since=(2, 15)),
    step("exported_program.module", EXPORT_PATHS, "POST_LOWERING", "{self}"),
    step("new_weight_module.module", REFIT, "POST_LOWERING", "{self}"),
    step("lift_mutated_buffers", (COMPILE, TO_ENGINE), since=(2, 14)),
    step("flush_deferred_graph_cleanup", POST_LOWERING, since=(2, 15)),
    step("incremental_update", POST_LOWERING, graph="gm"),
    *(step(call, COMPILE_MODULE, "CONVERSION", since=(2, 15)) for call in ("erase_export_guards", "reset_folded_constructors")),
    step("_insert_complex_io_adapters", COMPILE_MODULE, "FINALIZE", since=(2, 12)),
    *(step(call, COMPILE_MODULE, "FINALIZE", since=(2, 15)) for call in ("restore_reshape", "pin_torch_executed_state")),
    step("inline_lifted_buffers_into_gm", COMPILE, "FINALIZE", since=(2, 14)),
    step("hide_copyback_outputs", COMPILE, "FINALIZE", since=(2, 14)),
    *(step(call, PRETRACED) for call in ("repair_input_aliasing", "remove_detach")),
    step("remove_sym_nodes", PRETRACED),
    *(step(call, PRETRACED, since=(2, 12)) for call in ("fold_get_attr_item_calls", "_cast_bool_sdpa_attn_masks")),
    # Only the first call is a stage. The second comes after a failure has ended the compile.
    replace(step("_strip_trt_sdpa_kwargs", PRETRACED, "FINALIZE", since=(2, 12)), first_only=True),
    Around("repair_double_inputs", "steps.double_repair({0}, {1})", inside=(COMPILE_MODULE, REFIT), optional=True),
))

_LOG_NODE = """\
if self.ctx.node_log.is_on():
    io_text = get_node_io(n, node_io.types_around(n, RESULT, self.env))
    self.ctx.node_log.write(f"Converted node {self._cur_node_name} [{n.target}] ({io_text})")"""
_LOG_FAILURE = "self.ctx.node_log.on_failure(self._cur_node_name, n, self.env)"

NODE_IO = Feature("node_io", ("text", "values", "node_io"), (
    AddField("node_log", "NodeLog", "field(default_factory=NodeLog)", "Where the interpreters log each node that they convert", inside=CONTEXT),
    ReplaceBody("return node_io.describe_io(node, constant_mapping)", inside=Place(_UTILS, "get_node_io")),
    Insert(_LOG_NODE.replace("RESULT", "trt_node"), before=Calling("get_node_io"), inside=RUN_NODE),
    Remove(Using("const_mapping"), inside=(RUN_NODE, Place(_INTERPRETER, "TRTInterpreter.__init__"))),
    Around("super().run_node", _LOG_FAILURE, inside=RUN_NODE),
    Insert(_LOG_NODE.replace("RESULT", "result"), before=Returning("result"), inside=RUN_BRANCH_NODE, since=(2, 15)),
    Around("super().run_node", _LOG_FAILURE, inside=RUN_BRANCH_NODE, since=(2, 15)),
))

LAYER_NAMES = Feature("layer_names", ("source_lines", "origin", "tracing", "layer_metadata", "layer_names"), (
    *option("name_layers", "bool", "True", "Tie each TensorRT layer to its module, FX node and source line. If False, tracing keeps no extra origins, and layers stay as converters leave them."),
    Insert('# Such an engine must not come from a build that put metadata in it\nif not settings.name_layers:\n    invariant_engine_specs.append("no layer names")', after=Assigning("invariant_engine_specs"), inside=CACHE_KEY),
    Redirect("aot_export_joint_simple", "tracing.trace_with_origins", "{}, settings", inside=PRETRACED, optional=True),
    PassResult("meta.get", "tracing.stack_to_pop", inside=Place(_UTILS, "get_node_name")),
    Insert("layer_names.share_names_between_engines()", before=Start(), inside=(COMPILE_MODULE, REFIT)),
    Around("super().run", "layer_names.naming(self.module, self.ctx)", inside=Place(_INTERPRETER, "TRTInterpreter._construct_trt_network_def")),
    Redirect("get_node_name", "layer_names.name_for_converter", inside=RUN_NODE),
    Redirect("get_node_name", "layer_names.name_for_converter", inside=RUN_BRANCH_NODE, since=(2, 15)),
    SetThrough("name", "layer_names.set_name", inside=tuple(Place(_UTILS, name) for name in ("cast_trt_tensor", "create_constant", "prepend_ones", "set_layer_name"))),
    SetThrough("name", "layer_names.set_name", inside=Place(_UTILS, "get_transposed_trt_tensor"), since=(2, 15)),
    SetThrough("name", "layer_names.set_name", inside=(Place("dynamo/conversion/impl/cast.py", "to_copy"), Place("dynamo/conversion/impl/shuffle.py", "reshape"))),
))

_FALLBACK_TESTS = (
    ("_has_complex_dtype", '"complex_dtype"', SUPPORT_TESTS, (2, 12)),
    ("fallback_data_dependent_ops", '"data_dependent_output"', SUPPORT_TESTS, (2, 13)),
    ("_is_explicit_non_target_region", '"other_device"', SUPPORT_TESTS, (2, 15)),
    ("_exceeds_max_tensor_rank", '"rank_too_high"', SUPPORT_TESTS, (2, 15)),
    ("makes_uint8_tensor", '"unsupported_dtype", "uint8 inside an engine"', SUPPORT_TESTS, (2, 15)),
    ("_has_bf16_on_turing", '"unsupported_dtype", "bfloat16 on Turing"', SUPPORT_TESTS, (2, 15)),
    ("torch_executed_modules", '"excluded_by_user", "torch_executed_modules"', (REGISTRY,), (2, 15)),
    ("fallback_pytorch_plugin_ops", '"excluded_by_user", "fallback_pytorch_plugin_ops"', (REGISTRY,), (2, 15)),
)

FALLBACK_REASONS = Feature("fallback_reasons", ("decisions",), (
    Redirect("capability_validator", "decisions.validate", "{}", inside=REGISTRY, optional=True),
    *(Insert(f"decisions.note_fallback(node, {reason})", before=StartOf(IfTesting(test)), inside=inside, since=since, optional=True) for test, reason, inside, since in _FALLBACK_TESTS),
    Insert("decisions.note_supported(node)", before=Returning("True"), inside=SUPPORT_TESTS, optional=True),
    Insert("decisions.note_fast_blocks(self.module, subgraphs)", before=Start(), inside=Place(_FAST, "TRTPartitioner.remove_small_acc_subgraphs"), optional=True),
    Insert("decisions.note_global_block(partition.nodes, compute_node_count)", before=IfTesting("compute_node_count"), inside=Place(_GLOBAL, "TRTPartitioner.propose_partitions"), optional=True),
))

PARTITION_REPORT = Feature("partition_report", ("settings_table", "partitions", "partition_summary", "partition_notes"), (
    Insert("partition_notes = PartitionNotes(gm, settings)", before=Calling("set_compilation_settings"), inside=COMPILE_MODULE),
    Insert("partition_notes.note_support(num_supported_ops, total_ops)", after=Using("total_ops_in_graph"), inside=COMPILE_MODULE),
    Insert("partition_notes.note_single_engine(gm)", before=StartOf(IfTesting("_placeholders_are_engine_bindings")), inside=COMPILE_MODULE, since=(2, 15)),
    *(Insert("partition_notes.note_partitions(partitioned_module)", after=Calling(f"{kind}_partition"), inside=COMPILE_MODULE) for kind in ("fast", "global", "resource")),
))

DRYRUN = Feature("dryrun", ("partition_text", "dryrun_report"), (
    Insert("dryrun_report.request_report(partition_notes)", before=Calling("set_compilation_settings"), inside=COMPILE_MODULE),
    *(Remove(Using(name), inside=COMPILE_MODULE) for name in ("dryrun_tracker", "subgraph_data")),
), obsolete=(Place("dynamo/_DryRunTracker.py"), *(Place("dynamo/utils.py", name) for name in ("parse_graph_io", "get_graph_io_attrs", "unwrap_tensor_dtype", "unwrap_tensor_shape"))))

DEBUG = Feature("debug", ("explanation", "failure", "debug_log"), (
    *option("debug", "bool", "False", "Log each stage, each changed graph and each converted node of this compile, explain a failure, and keep layer metadata in the engines."),
    AddToMethod("__post_init__", "self.graph_hooks = debug_log.with_stage_log(self)", inside=SETTINGS),
    Insert("if debug_log.is_on():\n    self.ctx.node_log = debug_log.ForcedNodeLog()", after=Assigning("self.ctx"), inside=Place(_INTERPRETER, "TRTInterpreter.__init__")),
    Insert("debug_log.request_report(partition_notes)", before=Calling("set_compilation_settings"), inside=COMPILE_MODULE),
    Remove(IfTesting("debug"), inside=(*EXPORT_PATHS, Place(_BACKENDS, "torch_tensorrt_backend"))),
    Insert("if self.compilation_settings.debug:\n    # Only at this verbosity does layer metadata reach the engine\n    builder_config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED\n", before=Returning("builder_config"), inside=Place(_INTERPRETER, "TRTInterpreter._populate_trt_builder_config")),
    Insert('# debug=True keeps layer metadata in the engine, so it needs another key\nif settings.debug:\n    invariant_engine_specs.append("debug")', after=Assigning("invariant_engine_specs"), inside=CACHE_KEY),
    # logging.debug() gives the application's root logger a handler if it has none.
    Redirect("logging.debug", "logger.debug", inside=(POST_LOWERING, PRE_LOWERING)),
))

# Each pull request builds on the one before it.
PULL_REQUESTS = {
    "hooks": (GRAPH_HOOKS, WHOLE_COMPILE, BUILDS, HOOK_BLOCKS, OTHER_STAGES),
    "node-io": (NODE_IO,),
    "layer-names": (LAYER_NAMES,),
    "dry-run": (FALLBACK_REASONS, PARTITION_REPORT, DRYRUN),
    "debug": (DEBUG,),
}
FEATURES = tuple(feature for features in PULL_REQUESTS.values() for feature in features)

# A module that starts with a dot is in core/, and "." is core itself.
IMPORTS = {
    name: module
    for module, names in {
        ".": "builds compiles debug_log decisions dryrun_report hook_blocks hooks layer_names node_io steps tracing",
        ".converted": "ConvertedNodes",
        ".hook_calls": "checked_hooks",
        ".hook_info": "GraphHook Phase",
        ".node_io": "NodeLog",
        ".partition_notes": "PartitionNotes",
        "torch_tensorrt.dynamo._defaults": "NAME_LAYERS GRAPH_HOOKS DEBUG",
        "torch_tensorrt.dynamo.conversion.converter_utils": "get_node_io",
        "typing": "Any Callable Sequence Union",
    }.items()
    for name in names.split()
}
# fmt: on
