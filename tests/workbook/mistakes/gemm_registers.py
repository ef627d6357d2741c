from minikernels.workbook import exercises
from minikernels.workbook.exercises import edited

THREAD_TILE = exercises.ALL["gemm_patch"].solution
VECTORIZED = exercises.ALL["gemm_wide"].solution
BUFFERS = exercises.ALL["gemm_buffers"].solution
ONE_BUFFER = exercises.ALL["gemm_buffers"].starter
EPILOGUE = exercises.ALL["gemm_epilogue"].solution

NO_PREFETCH = edited(
    BUFFERS,
    BUFFERS[BUFFERS.index("float a_next") : BUFFERS.index("for (int start")],
    "",
    BUFFERS[BUFFERS.index("if (start") : BUFFERS.index("for (int step")],
    "",
    "= a_next",
    "= a[row * k + start + x]",
    "= b_next",
    "= b[(start + y) * n + col]",
)
ASYNC = exercises.ALL["gemm_async"].solution
ASYNC_STARTER = exercises.ALL["gemm_async"].starter

WAIT = "__pipeline_wait_prior(1);"
FETCH = "fetch(start + 32);"

MISTAKES = {
    "gemm_async": {
        edited(ASYNC, WAIT, ""): "async-copy",
        edited(ASYNC, "prior(1)", "prior(0)"): "the pipeline is not full",
        edited(ASYNC, "__syncthreads();", ""): "fault",
        edited(ASYNC, FETCH, "", WAIT, f"{FETCH} __pipeline_wait_prior(2);"): "refills",
        edited(
            ASYNC_STARTER, "// Your lines here.", f"{WAIT} __syncthreads(); {FETCH}"
        ): "async-copy",
    },
    "gemm_patch": {
        edited(
            THREAD_TILE, "* b_values[j]", "* b_tile[step][x + 8 * j]"
        ): "shared load requests",
        edited(
            THREAD_TILE,
            "b_tile[step][x + 8 * j]",
            "b[(start + step) * n + left + x + 8 * j]",
        ): "global load requests",
        edited(THREAD_TILE, "a_tile[y + 8 * i]", "a_tile[4 * y + i]"): "c[1, 0] is",
    },
    "gemm_wide": {
        edited(VECTORIZED, "threadIdx.x % 4 * 4", "threadIdx.x % 4"): "misaligned",
        edited(VECTORIZED, "32 + 2", "32 + 4"): "2 shared store wavefronts",
    },
    "gemm_buffers": {
        edited(ONE_BUFFER, "__syncthreads();\n  }", "}"): "race",
        NO_PREFETCH: "does not prefetch",
        edited(BUFFERS, "start / 16 % 2", "start % 2"): "race",
        edited(
            BUFFERS, "a_tile[stage][y][step]", "a[row * k + start + step]"
        ): "global load requests",
    },
    "gemm_epilogue": {
        edited(EPILOGUE, "(sum < 0 ? 0 : sum)", "fmaxf(sum, 0)"): "should be nan",
        edited(EPILOGUE, "bias[col]", "bias[row]"): "c[0, 1] is",
        edited(
            EPILOGUE, ": sum) + skip", ": sum);\nc[row * n + col] += skip"
        ): "global store requests",
    },
}
