"""The names and meanings of PAPI's presets. data/cpus.toml says how each CPU counts them."""

_CACHES = {"D": "data cache", "I": "instruction cache", "T": "cache"}
_OUTCOMES = {"M": "misses", "H": "hits", "A": "accesses", "R": "reads", "W": "writes"}
_IDLE_UNITS = {"BRU": "branch", "FXU": "integer", "FPU": "floating-point", "LSU": "load and store"}
_INSTRUCTIONS = {
    "TOT": "All",
    "INT": "Integer",
    "FP": "Floating-point",
    "LD": "Load",
    "SR": "Store",
    "LST": "Load and store",
    "BR": "Branch",
    "VEC": "Vector",
    "SYC": "Synchronising",
    "FMA": "Fused multiply-add",
    "FML": "Floating-point multiply",
    "FAD": "Floating-point add",
    "FDV": "Floating-point divide",
    "FSQ": "Floating-point square root",
    "FNV": "Floating-point inverse",
}
_OTHERS = {
    "TOT_CYC": "CPU cycles",
    "REF_CYC": "Cycles at the reference frequency",
    "TOT_IIS": "Instructions issued",
    "FP_OPS": "Floating-point operations",
    "SP_OPS": "Single-precision operations",
    "DP_OPS": "Double-precision operations",
    "VEC_SP": "Single-precision vector instructions",
    "VEC_DP": "Double-precision vector instructions",
    "BR_UCN": "Unconditional branches",
    "BR_CN": "Conditional branches",
    "BR_TKN": "Branches taken",
    "BR_NTK": "Branches not taken",
    "BR_MSP": "Mispredicted branches",
    "BR_PRC": "Correctly predicted branches",
    "BTAC_M": "Misses in the branch target cache",
    "TLB_DM": "Data TLB misses",
    "TLB_IM": "Instruction TLB misses",
    "TLB_TL": "TLB misses",
    "TLB_SD": "TLB shootdowns",
    "PRF_DM": "Data prefetches that missed",
    "CA_SNP": "Snoop requests",
    "CA_SHR": "Requests for a shared cache line",
    "CA_CLN": "Requests for a clean cache line",
    "CA_INV": "Requests to invalidate a cache line",
    "CA_ITV": "Requests for a cache line intervention",
    "CSR_FAL": "Conditional stores that failed",
    "CSR_SUC": "Conditional stores that succeeded",
    "CSR_TOT": "Conditional stores",
    "MEM_SCY": "Cycles stalled on memory",
    "MEM_RCY": "Cycles stalled on memory reads",
    "MEM_WCY": "Cycles stalled on memory writes",
    "RES_STL": "Cycles stalled on any resource",
    "FP_STAL": "Cycles with a floating-point unit stalled",
    "STL_ICY": "Cycles that issued nothing",
    "FUL_ICY": "Cycles that issued at full width",
    "STL_CCY": "Cycles that completed nothing",
    "FUL_CCY": "Cycles that completed at full width",
    "HW_INT": "Hardware interrupts",
}


def _describe_all() -> dict[str, str]:
    found = {f"{key}_INS": f"{kind} instructions" for key, kind in _INSTRUCTIONS.items()}
    for level in (1, 2, 3):
        for cache_key, cache in _CACHES.items():
            found |= {
                f"L{level}_{cache_key}C{key}": f"Level {level} {cache} {what}"
                for key, what in _OUTCOMES.items()
            }
        found |= {
            f"L{level}_LDM": f"Level {level} load misses",
            f"L{level}_STM": f"Level {level} store misses",
        }
    found |= {f"{key}_IDL": f"Cycles with the {units} units idle" for key, units in _IDLE_UNITS.items()}
    return {f"PAPI_{key}": description for key, description in (found | _OTHERS).items()}


DESCRIPTIONS = _describe_all()
