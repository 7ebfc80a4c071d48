"""The patch: every edit to Torch-TensorRT, grouped by feature.

Each group works without the later ones. A name in an edit's code is imported from the
module that `IMPORTS` gives for it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from .anchors import (
    Assigning,
    Calling,
    First,
    IfTesting,
    LoopCalling,
    Returning,
    Start,
    StartOf,
    StartOfHandler,
    Using,
)
from .edits import (
    AddConstant,
    AddEntry,
    AddField,
    AddParameter,
    Decorate,
    Drop,
    Edit,
    Insert,
    Place,
    Redirect,
    Remove,
    SetThrough,
    Within,
    Wrap,
)

OLDEST, NEWEST = (2, 11), (2, 15)


@dataclass(frozen=True)
class Feature:
    name: str
    modules: tuple[str, ...]  # of core/, first needed here
    edits: tuple[Edit, ...]


# fmt: off
_COMPILER = "dynamo/_compiler.py"
_BACKENDS = "dynamo/backend/backends.py"
_LOWERING = "dynamo/lowering/passes/_aten_lowering_pass.py"
_INTERPRETER = "dynamo/conversion/_TRTInterpreter.py"
_UTILS = "dynamo/conversion/converter_utils.py"
_MUTABLE = "dynamo/runtime/_MutableTorchTensorRTModule.py"
_FAST = "dynamo/partitioning/_adjacency_partitioner.py"
_GLOBAL = "dynamo/partitioning/_global_partitioner.py"

COMPILE = Place(_COMPILER, "compile")
CROSS_COMPILE = Place(_COMPILER, "cross_compile_for_windows")
TO_ENGINE = Place(_COMPILER, "convert_exported_program_to_serialized_trt_engine")
EXPORT_PATHS = (COMPILE, CROSS_COMPILE, TO_ENGINE)
COMPILE_MODULE = Place(_COMPILER, "compile_module")
REFIT = Place("dynamo/_refit.py", "refit_module_weights")
BACKEND = Place(_BACKENDS, "aot_torch_tensorrt_aten_backend")
PRETRACED = Place(_BACKENDS, "_pretraced_backend")
FRONT_DOORS = (Place("_compile.py", "compile"), Place("_compile.py", "convert_method_to_trt_engine"))
SETTINGS = Place("dynamo/_settings.py", "CompilationSettings")
PASS_MANAGER = Place("dynamo/lowering/passes/pass_manager.py", "DynamoPassManager.__call__")
POST_LOWERING = Place(_LOWERING, "post_lowering")
RUN_NODE = Place(_INTERPRETER, "TRTInterpreter.run_node")
RUN_BRANCH_NODE = Place("dynamo/conversion/_SubgraphInterpreter.py", "TRTSubgraphInterpreter.run_node")
REGISTRY = Place("dynamo/conversion/_ConverterRegistry.py", "ConverterRegistry.__getitem__")
SUPPORT_TESTS = (
    Place(_GLOBAL, "TorchTensorRTOperatorSupport.is_node_supported"),
    Place(_FAST, "OpSupportTester.is_node_supported"),
)
DEBUGGER = "dynamo/debug/_Debugger.py"
HOOKS_TYPE = "Union[GraphHook, Sequence[GraphHook]]"


def option(name: str, annotation: str, default: str, doc: str) -> Iterator[Edit]:
    """A compile option that is never pickled, compared or printed with the settings."""
    constant = name.upper()
    yield AddConstant(f"{constant} = {default}", Assigning("DRYRUN"), inside=Place("dynamo/_defaults.py"))
    yield AddField(name, annotation, f"field(default={constant}, repr=False, compare=False)", doc, inside=SETTINGS)
    yield Insert(f'state.pop("{name}", None)', after=Calling("__dict__.copy"), inside=Place(SETTINGS.file, "CompilationSettings.__getstate__"))
    yield AddParameter(name, annotation, f"_defaults.{constant}", doc, inside=EXPORT_PATHS)
    yield AddEntry(name, Assigning("compilation_options"), inside=EXPORT_PATHS)
    # Copying goes through __getstate__ too.
    yield Insert(f"aot_settings.{name} = settings.{name}", after=Assigning("aot_settings"), inside=BACKEND, since=(2, 12))


LAYER_NAMES = Feature("layer names", ("scope", "origin", "tracing", "layer_metadata", "naming", "converted", "layer_names"), (
    *option("name_layers", "bool", "True", "Give every TensorRT layer a unique name, and metadata with its module, FX node and source line. If False, tracing keeps no extra origins and layers keep the names that converters give them."),
    Decorate("scoped", outermost=True, inside=COMPILE_MODULE),
    Decorate("scoped", inside=(REFIT, BACKEND)),
    Insert("start_naming()", before=Start(), inside=(COMPILE_MODULE, REFIT)),
    Insert("note_dynamo_frame()", after=Calling("parse_dynamo_kwargs"), inside=BACKEND),
    Wrap("aot_export_joint_simple", "keeping_origins({}, settings)", inside=PRETRACED),
    Within('helper_frames(kwargs.get("name_layers", NAME_LAYERS))', Calling("export"), inside=Place("dynamo/_tracer.py", "trace")),
    Wrap("meta.get", "scratch_stack({})", result=True, inside=Place(_UTILS, "get_node_name")),
    Within("naming_layers(self)", Calling("super().run"), inside=Place(_INTERPRETER, "TRTInterpreter._construct_trt_network_def")),
    Redirect("get_node_name", "converter_name", inside=RUN_NODE),
    Within("layers_of(n)", Calling("super().run_node"), inside=RUN_NODE),
    Redirect("get_node_name", "converter_name", inside=RUN_BRANCH_NODE, since=(2, 15)),
    Within("layers_of(n)", Calling("super().run_node"), inside=RUN_BRANCH_NODE, since=(2, 15)),
    AddField("converted_nodes", "dict[str, ConvertedNode]", "field(default_factory=dict)", inside=Place("dynamo/conversion/_ConversionContext.py", "ConversionContext")),
    Insert("note_result(n, trt_node)", after=Calling("super().run_node"), inside=RUN_NODE),
    Insert("note_result(n, result)", after=Calling("super().run_node"), inside=RUN_BRANCH_NODE, since=(2, 15)),
    Insert("note_converter(converter)", before=IfTesting("calling_convention"), inside=tuple(Place(_INTERPRETER, f"TRTInterpreter.call_{kind}") for kind in ("function", "method", "module"))),
    SetThrough("name", "name_layer", inside=tuple(Place(_UTILS, name) for name in ("cast_trt_tensor", "create_constant", "prepend_ones", "set_layer_name"))),
    SetThrough("name", "name_layer", inside=Place(_UTILS, "get_transposed_trt_tensor"), since=(2, 15)),
    SetThrough("name", "name_layer", inside=(Place("dynamo/conversion/impl/cast.py", "to_copy"), Place("dynamo/conversion/impl/shuffle.py", "reshape"))),
    Insert("note_cached_engine()", before=Calling("settings_are_compatible"), inside=Place("dynamo/conversion/_conversion.py", "pull_cached_engine")),
))

NODE_IO = Feature("node I/O lines", ("values", "log", "node_io"), (
    Insert("log_converted(_LOGGER, self, n, trt_node)", before=Calling("get_node_io"), inside=RUN_NODE),
    Within("logging_failure(_LOGGER, self, n)", Calling("super().run_node"), inside=RUN_NODE),
    Remove(Using("const_mapping"), inside=(RUN_NODE, Place(_INTERPRETER, "TRTInterpreter.__init__"))),
    Drop(inside=Place(_UTILS, "get_node_io")),
    Insert("log_converted(_LOGGER, self, n, result)", before=Returning("result"), inside=RUN_BRANCH_NODE, since=(2, 15)),
    Within("logging_failure(_LOGGER, self, n)", Calling("super().run_node"), inside=RUN_BRANCH_NODE, since=(2, 15)),
))

PASS_HOOKS = Feature("hooks on passes", ("protocols", "report", "hooks", "graph_state", "current_code", "dispatch", "passes"), (
    *option("graph_hooks", HOOKS_TYPE, "()", "Functions to call as hook(gm, info) with the graph after each stage of the compile. They must not edit it, and are not saved with the engine."),
    Decorate("scoped", inside=PASS_MANAGER),
    Insert("start_passes(self, gm, settings)", after=Calling("self.validate"), inside=PASS_MANAGER),
    Redirect("_pass", "run_pass", passing=True, inside=PASS_MANAGER),
    Insert("check_front_end(module, ir, kwargs)", before=Calling("_get_target_fe"), inside=FRONT_DOORS),
    AddParameter("graph_hooks", HOOKS_TYPE, "GRAPH_HOOKS", "Graph hooks for every compile inside the context.", inside=Place(DEBUGGER, "Debugger.__init__")),
    Insert("self.graph_hooks = checked_hooks(graph_hooks)", before=Start(), inside=Place(DEBUGGER, "Debugger.__init__")),
    Insert("self._context_stack.enter_context(using_hooks(self.graph_hooks))", after=Calling("ExitStack"), inside=Place(DEBUGGER, "Debugger.__enter__")),
    Within("hooks_left_out(module.additional_settings)", Calling("torch.save"), inside=Place(_MUTABLE, "MutableTorchTensorRTModule.save")),
    Within('using_hooks(self.additional_settings.get("graph_hooks", ()))', Calling("refit_module_weights"), inside=Place(_MUTABLE, "MutableTorchTensorRTModule.refit_gm")),
))

STAGE_HOOKS = Feature("hooks on the other stages", ("stages",), (
    # These two warn with a stack level, which a decorator's frame would throw off.
    Within("compile_scope()", all_after=Calling("CompilationSettings"), inside=(COMPILE, TO_ENGINE)),
    Decorate("scoped", inside=(CROSS_COMPILE, PRETRACED)),
    Insert("start_compile(exported_program, settings, trt_arg_inputs, trt_kwarg_inputs)", before=Calling("pre_export_lowering"), inside=EXPORT_PATHS),
    Insert("start_compile(new_weight_module, settings, arg_inputs, kwarg_inputs)", before=Calling("pre_export_lowering"), inside=REFIT),
    Wrap("run_decompositions", "observed({}, Phase.DECOMPOSITION, signature=SignatureChange.FUNCTIONALIZED)", inside=(*EXPORT_PATHS, REFIT)),
    Wrap("remove_alias_from_exported_program", "observed({})", inside=(*EXPORT_PATHS, REFIT), since=(2, 15)),
    Wrap("exported_program.module", "observed({}, signature=SignatureChange.UNLIFTED)", inside=EXPORT_PATHS),
    Wrap("new_weight_module.module", "observed({}, signature=SignatureChange.UNLIFTED)", inside=REFIT),
    Wrap("lift_mutated_buffers", "observed({}, signature=SignatureChange.BUFFERS_LIFTED)", inside=(COMPILE, TO_ENGINE), since=(2, 14)),
    Wrap("flush_deferred_graph_cleanup", "observed({})", inside=POST_LOWERING, since=(2, 15)),
    Wrap("incremental_update", "observed({})", inside=POST_LOWERING),
    Insert("continue_compile(gm, settings, sample_arg_inputs, sample_kwarg_inputs, Phase.PARTITION)", before=Calling("state_dict"), inside=COMPILE_MODULE),
    Wrap("_insert_complex_io_adapters", "observed({}, Phase.FINALIZE, signature=SignatureChange.COMPLEX_RESTORED)", inside=COMPILE_MODULE, since=(2, 12)),
    *(Wrap(step, "observed({}, Phase.FINALIZE)", inside=COMPILE_MODULE, since=(2, 15)) for step in ("restore_reshape", "pin_torch_executed_state")),
    *(Wrap(step, f"observed({{}}, Phase.FINALIZE, signature=SignatureChange.{change})", inside=COMPILE, since=(2, 14)) for step, change in (("inline_lifted_buffers_into_gm", "BUFFERS_INLINED"), ("hide_copyback_outputs", "UPDATES_HIDDEN"))),
    # torch.compile
    Insert("surface_hook_errors(aot_torch_tensorrt_aten_backend)", after=Calling("parse_dynamo_kwargs"), inside=BACKEND),
    Insert("start_compile(gm, settings, sample_inputs)", after=Calling("parse_dynamo_kwargs"), inside=BACKEND),
    Insert("begin_aot_autograd(gm)", before=Calling("aot_autograd"), inside=BACKEND),
    Insert("resume_backend(gm, settings, sample_inputs)", before=Start(), inside=PRETRACED),
    *(Wrap(step, "observed({})", inside=PRETRACED) for step in ("repair_input_aliasing", "remove_detach")),
    Wrap("remove_sym_nodes", "observed({}, signature=SignatureChange.SYMBOLS_REMOVED)", inside=PRETRACED),
    *(Wrap(step, "observed({})", inside=PRETRACED, since=(2, 12)) for step in ("fold_get_attr_item_calls", "_cast_bool_sdpa_attn_masks")),
    Wrap("aot_export_joint_simple", "observed({}, Phase.DECOMPOSITION, signature=SignatureChange.FUNCTIONALIZED)", outside=True, inside=PRETRACED),
    Wrap("_strip_trt_sdpa_kwargs", "observed({}, Phase.FINALIZE)", inside=PRETRACED, since=(2, 12)),
    Insert("report_failure()", before=StartOfHandler("RuntimeError"), inside=PRETRACED),
))

PARTITION_HOOKS = Feature("hooks on partitions and submodules", ("input_specs", "submodules"), (
    *(Wrap(f"{kind}_partition", f'observed({{}}, Phase.PARTITION, "{kind}_partition")', inside=(COMPILE_MODULE, REFIT)) for kind in ("fast", "global")),
    Wrap("resource_partition", "observed({}, Phase.PARTITION)", inside=COMPILE_MODULE),
    Insert("note_input_bounds(user_symbol_bounds)", after=Assigning("user_symbol_bounds"), inside=COMPILE_MODULE, since=(2, 14)),
    Insert("announce_submodules(partitioned_module)", before=LoopCalling("convert_module"), inside=COMPILE_MODULE),
    Insert("begin_conversion(name, submodule)", after=First(IfTesting("submodule_node_dict")), inside=COMPILE_MODULE),
    *(Wrap(step, "observed({}, Phase.CONVERSION)", inside=COMPILE_MODULE, since=(2, 15)) for step in ("erase_export_guards", "reset_folded_constructors")),
    Wrap("repair_double_inputs", "observed({}, Phase.CONVERSION)", inside=(COMPILE_MODULE, REFIT)),
    Wrap("convert_module", "observed_conversion({})", inside=COMPILE_MODULE),
    Insert("begin_finalize()", after=LoopCalling("convert_module"), inside=COMPILE_MODULE),
    Wrap("interpret_module_to_result", "observed_conversion({})", inside=TO_ENGINE),
    Insert("announce_submodules(new_partitioned_module)", before=LoopCalling("_refit_single_trt_engine_with_gm"), inside=REFIT),
    Insert("begin_conversion(name, new_submodule)", before=Calling("construct_submodule_inputs"), inside=REFIT),
    Wrap("_refit_single_trt_engine_with_gm", "observed_conversion({}, refit=True)", inside=REFIT),
    Insert("begin_finalize()", after=LoopCalling("_refit_single_trt_engine_with_gm"), inside=REFIT),
    Wrap("_construct_trt_network_def", "unbuilt({})", inside=Place(REFIT.file, "construct_refit_mapping")),
    AddConstant("# Each is told of every message, whatever the log level\nMESSAGE_LISTENERS: list[Callable[[Any, str], None]] = []", Assigning("_LOGGER"), inside=Place("logging.py")),
    Insert("for listener in tuple(MESSAGE_LISTENERS):\n    listener(severity, msg)\n", before=Start(), inside=Place("logging.py", "_TRTLogger.log")),
))

DEBUG = Feature("debug=True", ("node_versions", "node_text", "lineage", "matching", "explanation", "failure", "debug", "kernels"), (
    *option("debug", "bool", "False", "Log each stage, each changed graph and each converted node of this compile, explain a failure, and keep layer metadata in the engines."),
    Remove(IfTesting("debug"), inside=(*EXPORT_PATHS, Place(_BACKENDS, "torch_tensorrt_backend"))),
    Insert("start_debugging(settings)", before=Calling("pre_export_lowering"), inside=EXPORT_PATHS, first=True),
    Insert("start_debugging(settings)", before=Start(), inside=(COMPILE_MODULE, PRETRACED), first=True),
    Insert("start_debugging(settings)", after=Calling("parse_dynamo_kwargs"), inside=BACKEND, first=True),
    Insert("keep_layer_details(builder_config, self.compilation_settings)", before=Returning("builder_config"), inside=Place(_INTERPRETER, "TRTInterpreter._populate_trt_builder_config")),
    # logging.debug() gives the application's root logger a handler if it has none.
    Redirect("logging.debug", "logger.debug", inside=(POST_LOWERING, Place(_LOWERING, "pre_export_lowering"))),
))

_FALLBACK_TESTS = (
    ("_has_complex_dtype", '"complex_dtype"', (2, 12)),
    ("fallback_data_dependent_ops", '"data_dependent_output"', (2, 13)),
    ("_is_explicit_non_target_region", '"other_device"', (2, 15)),
    ("_exceeds_max_tensor_rank", '"rank_too_high"', (2, 15)),
    ("makes_uint8_tensor", '"unsupported_dtype", "uint8 inside an engine"', (2, 15)),
    ("_has_bf16_on_turing", '"unsupported_dtype", "bfloat16 on Turing"', (2, 15)),
)

REPORT = Feature("the dryrun report", ("settings_table", "report_text", "decisions", "report_builder", "reporting"), (
    Insert("start_report(gm, settings)", before=Calling("set_compilation_settings"), inside=COMPILE_MODULE),
    Insert("note_support(num_supported_ops, total_ops)", after=Using("total_ops_in_graph"), inside=COMPILE_MODULE),
    Insert("note_single_engine(gm)", before=StartOf(IfTesting("_placeholders_are_engine_bindings")), inside=COMPILE_MODULE, since=(2, 15)),
    *(Wrap(f"{kind}_partition", "reported({})", inside=COMPILE_MODULE) for kind in ("fast", "global", "resource")),
    Wrap("capability_validator", "noted({})", inside=REGISTRY),
    Insert('note_fallback(node, "excluded_by_user", "torch_executed_modules")', before=StartOf(IfTesting("torch_executed_modules")), inside=REGISTRY, since=(2, 15)),
    Insert('note_fallback(node, "excluded_by_user", "fallback_pytorch_plugin_ops")', before=StartOf(IfTesting("fallback_pytorch_plugin_ops")), inside=REGISTRY, since=(2, 15)),
    *(Insert(f"note_fallback(node, {reason})", before=StartOf(IfTesting(test)), inside=SUPPORT_TESTS, since=since) for test, reason, since in _FALLBACK_TESTS),
    Insert("note_supported(node)", before=Returning("True"), inside=SUPPORT_TESTS),
    Insert("note_subgraphs(subgraphs)", before=Start(), inside=Place(_FAST, "TRTPartitioner.remove_small_acc_subgraphs")),
    Insert("note_block(partition.nodes, compute_node_count)", before=IfTesting("compute_node_count"), inside=Place(_GLOBAL, "TRTPartitioner.propose_partitions")),
    *(Remove(Using(name), inside=COMPILE_MODULE) for name in ("dryrun_tracker", "subgraph_data")),
    Drop(inside=(Place("dynamo/_DryRunTracker.py"), *(Place("dynamo/utils.py", name) for name in ("parse_graph_io", "get_graph_io_attrs", "unwrap_tensor_shape", "unwrap_tensor_dtype")))),
))

FEATURES = (LAYER_NAMES, NODE_IO, PASS_HOOKS, STAGE_HOOKS, PARTITION_HOOKS, DEBUG, REPORT)

# A module that starts with a dot is in core/.
IMPORTS = {
    name: module
    for module, names in {
        ".scope": "scoped compile_scope",
        ".tracing": "keeping_origins note_dynamo_frame helper_frames",
        ".layer_names": "note_result note_converter start_naming naming_layers converter_name layers_of name_layer scratch_stack note_cached_engine",
        ".converted": "ConvertedNode",
        ".node_io": "log_converted logging_failure",
        ".hooks": "GraphHook SignatureChange Phase check_front_end checked_hooks using_hooks hooks_left_out",
        ".passes": "start_passes run_pass",
        ".stages": "start_compile continue_compile observed begin_aot_autograd resume_backend report_failure surface_hook_errors",
        ".input_specs": "note_input_bounds",
        ".submodules": "announce_submodules begin_conversion begin_finalize observed_conversion unbuilt",
        ".debug": "start_debugging keep_layer_details",
        ".decisions": "noted note_fallback note_supported note_subgraphs note_block",
        ".reporting": "start_report note_support note_single_engine reported",
        "torch_tensorrt.dynamo._defaults": "NAME_LAYERS GRAPH_HOOKS DEBUG",
        "typing": "Any Callable Sequence Union",
    }.items()
    for name in names.split()
}
# fmt: on
