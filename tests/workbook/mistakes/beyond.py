from minikernels.workbook import exercises
from minikernels.workbook.exercises import edited

ROUND_TRIP = exercises.ALL["round_trip"].solution
FILL_CHECKED = exercises.ALL["fill_checked"].solution
ON_THE_HOST = """void round_trip(const float* x, float* y, int n, float factor) {
  for (int i = 0; i < n; i++) y[i] = x[i] * factor;
}"""

MISTAKES = {
    "round_trip": {
        edited(ROUND_TRIP, "&d_x, bytes", "&d_x, n"): "answer.cu, line 5",
        edited(ROUND_TRIP, "cudaFree(d_x);", ""): "never freed",
        edited(ROUND_TRIP, "(n + threads - 1) / threads, threads", "1, n"): "n = 1025",
        edited(ROUND_TRIP, "cudaFree(d_x);", "y[0] = d_x[0];"): "stopped early",
        edited(ROUND_TRIP, "cudaFree(d_x);", 'while (n) puts("x");'): "endless loop",
        edited(ROUND_TRIP, "cudaFree(d_x);", "cudaFree(d_x)"): "does not compile",
        ON_THE_HOST: "took 0 elements",
    },
    "fill_checked": {
        edited(FILL_CHECKED, "cudaDeviceSynchronize()", "status"): "a null pointer",
        edited(FILL_CHECKED, "cudaGetLastError()", "cudaSuccess"): "2,048 threads",
        edited(FILL_CHECKED, "GetLast", "PeekAtLast"): "after a refused one",
    },
}
