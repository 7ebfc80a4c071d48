"""What each feature adds to the core modules of earlier features. `earlier.py` takes it out."""

# fmt: off
# By (feature, module): the names of the definitions, fields, variables and keywords it adds.
ADDED = {
    ("whole_compile", "hook_info"): "INPUT CONVERSION FINALIZE COMPILED compile_id index elapsed error __repr__",
    ("whole_compile", "hook_calls"): "before_stage",
    ("hook_blocks", "hook_calls"): "iscoroutinefunction isclass",
    ("hook_blocks", "scope"): "block_hooks",
    ("hook_blocks", "run"): "block_hooks",
    ("other_stages", "hook_info"): "SignatureChange is_pass changes_precision weights",
    ("other_stages", "hooks"): "step is_pass changes_precision _changes_precision F",
    ("other_stages", "deferred"): "lifted_weights",
    ("other_stages", "run"): "SignatureChange lifted_weights weights",
    ("other_stages", "compiles"): "SignatureChange",
    ("changes", "hook_info"): "changed",
    ("changes", "hooks"): "double_repair",
    ("changes", "run"): "_watcher watcher",
    ("builds", "hook_info"): "Layer is_build is_refit messages engine context plan",
    ("builds", "naming"): "branch_key",
    ("builds", "scope"): "input_bounds",
    ("builds", "run"): "engine held_network messages input_bounds",
    ("builds", "compiles"): "engine",
    ("builds", "values"): "value_of is_itensor tensorrt_type _dtype_name layer_type _enum_name",
    ("node_io", "values"): "with_range",
    ("layer_metadata", "scope"): "stack_copies views",
    ("layer_metadata", "run"): "stack_copies",
    ("layer_metadata", "converted"): "made",
    ("layer_names", "scope"): "names_in_use",
    ("layer_names", "run"): "names_in_use",
    ("layer_names", "compiles"): "names_in_use",
    ("layer_names", "converted"): "namer",
    ("fallback_reasons", "origin"): "op_name _OP_NAMES",
    ("partition_report", "run"): "report _WITH_REPORT",
    ("partition_report", "values"): "brief _static_brief",
    ("dryrun", "partitions"): "notes",
    ("dryrun", "partition_summary"): "notes _notes targets",
    ("dryrun", "scope"): "dynamo_graph",
    ("dryrun", "compiles"): "dynamo_graph",
    ("dryrun", "run"): "dynamo_graph",
    ("extensions", "hook_info"): "skipped findings __getattr__",
    ("extensions", "hooks"): "skipped",
    ("extensions", "decisions"): "explained _explain",
    ("extensions", "run"): "findings _findings",
    ("node_links", "origin"): "traced_from",
    ("node_matching", "node_text"): "value_text",
    ("node_matching", "node_versions"): "NodeVersion differences",
    ("node_matching", "graph_state"): "of",
    ("node_matching", "scope"): "watcher",
    ("node_matching", "run"): "watcher",
    ("debug", "layer_metadata"): "decode SEPARATORS",
}

# By (feature, module): text that it writes, and what stood there before.
REWORDED = {
    ("whole_compile", "hook_info"): {"repr=False": "kw_only=True", "CompilationSettings = deferrable(None)": "CompilationSettings"},
    ("extensions", "decisions"): {
        "self.explained.get((node.name, v)) or _validator_name(v)": "_validator_name(v)",
    },
    ("whole_compile", "hooks"): {
        """\
    run = run_for(running, settings)
    if run is None:
        yield running
    else:
        yield from run.follow(running)
""": """\
    hooks = checked_hooks(getattr(settings, "graph_hooks", None))
    yield running
    if hooks:
        running.gm.recompile()  # a pass may leave that for later
        info = GraphHookInfo(phase=phase, name=name, settings=settings, **running.facts)
        for hook in hooks:
            call_hook(hook, running.gm, info, "after")
""",
        "RunningStage, name_of": "RunningStage, call_hook, checked_hooks, name_of",
    },
    ("whole_compile", "hook_calls"): {
        'f"stage {info.index} ({info.phase} {info.name})"': "info.name",
        '    function = hook.before_stage if when == "before" else hook\n': "",
        "function(gm, info)": "hook(gm, info)",
        """
    @property
    def path(self) -> str:
        return str(self.facts.get("graph_path", ""))
""": "",
    },
    ("other_stages", "hooks"): {', "SignatureChange"]': "]"},
    ("changes", "hook_info"): {'"changed", ': ""},
    ("changes", "run"): {"self._watcher.edited and ": 'when == "after" and '},
    ("layer_metadata", "compiles"): {"stack_copies={}, names_in_use={}": ""},
    ("dryrun", "partition_notes"): {" or dryrun.is_wanted(settings)": ""},
    ("extensions", "hooks"): {"gm if skipped else ": ""},
    ("debug", "node_io"): {
        "log.is_on(logger, ": "logger.isEnabledFor(",
        "log.emit(logger, logging.INFO, ": "logger.info(",
    },
    ("debug", "dryrun"): {
        "log.is_on(_LOGGER, ": "_LOGGER.isEnabledFor(",
        'log.emit(_LOGGER, logging.DEBUG, f"\\n{text}")': '_LOGGER.debug("\\n%s", text)',
    },
}
# fmt: on

# Definitions that belong beside core's, but that only debugtrt uses.
NEVER_IN_FORK = {"naming": "is_segment", "partitions": "from_dict _made"}

# Where the real classes are that `core/protocols.py` stands in for.
STAND_INS = {
    "CompilationSettings": "torch_tensorrt.dynamo._settings",
    "ConversionContext": "torch_tensorrt.dynamo.conversion._ConversionContext",
    "TorchTensorRTModule": "torch_tensorrt.dynamo.runtime",
}
