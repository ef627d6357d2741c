from minikernels.workbook import exercises
from minikernels.workbook.exercises import edited

DOT = exercises.ALL["gemm_dot"].solution
TOKEN = exercises.ALL["gemm_token"].solution
EDGES = exercises.ALL["gemm_edges"].solution
TRANSPOSED = exercises.ALL["gemm_transposed"].solution

UNPADDED = edited(TRANSPOSED, "[33]", "[32]")

MISTAKES = {
    "gemm_dot": {
        edited(DOT, "row >= m || col >= n", "row >= m && col >= n"): "out-of-bounds",
        edited(DOT, "float sum", "int sum"): "c[0, 0] is",
        edited(
            DOT, "a[row * k + step]", "a[row * m + step]"
        ): "reads a[2], but a has 2",
        edited(DOT, "sum +=", "c[row * n + col] = sum +="): "global store requests",
    },
    "gemm_token": {
        edited(TOKEN, "if (col >= n) return;", ""): "out-of-bounds",
        edited(TOKEN, "b[step * n + col]", "b[col * k + step]"): "y[0] is",
    },
    "gemm_edges": {
        edited(
            EDGES, "float sum", "if (row >= m || col >= n) return;\nfloat sum"
        ): "uninitialized",
        edited(EDGES, "row < m && start + x < k ?", "row < m ?"): "out-of-bounds",
        edited(EDGES, "__syncthreads();\n  }", "}"): "race",
    },
    "gemm_transposed": {
        UNPADDED: "shared store wavefronts",
        edited(
            UNPADDED, "w_tile[x][y] =", "w_tile[y][x] =", "[step][x]", "[x][step]"
        ): "shared load",
        edited(TRANSPOSED, "w_tile[x][y] =", "w_tile[y][x] ="): "c[0, 0] is",
    },
}
