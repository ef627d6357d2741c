// arguments: 4 "two words"
// input: the quick brown fox jumps over the lazy dog and then it sleeps
/* Counts the letters of standard input. The exit status is the number of bins. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__global__ void count(const char *text, int length, unsigned int *bins, int width, int nbins)
{
    extern __shared__ unsigned int mine[];
    for (int b = threadIdx.x; b < nbins; b += blockDim.x) mine[b] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < length; i += blockDim.x * gridDim.x) {
        int letter = text[i] - 'a';
        if (letter >= 0 && letter < 26) atomicAdd(&mine[letter / width], 1);
    }
    __syncthreads();
    for (int b = threadIdx.x; b < nbins; b += blockDim.x) atomicAdd(&bins[b], mine[b]);
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: %s WIDTH TITLE\n", argv[0]);
        exit(1);
    }
    int width = atoi(argv[1]);
    int nbins = (26 + width - 1) / width;
    char line[256];
    if (!fgets(line, sizeof line, stdin)) return 2;
    int length = strlen(line);

    char *d_text;
    unsigned int *d_bins, bins[26];
    cudaMalloc(&d_text, length);
    cudaMalloc(&d_bins, nbins * sizeof(unsigned int));
    cudaMemset(d_bins, 0, nbins * sizeof(unsigned int));
    cudaMemcpy(d_text, line, length, cudaMemcpyHostToDevice);
    count<<<3, 8, nbins * sizeof(unsigned int)>>>(d_text, length, d_bins, width, nbins);
    cudaMemcpy(bins, d_bins, nbins * sizeof(unsigned int), cudaMemcpyDeviceToHost);

    puts(argv[2]);
    for (int b = 0; b < nbins; b++)
        printf("%c-%c: %u\n", 'a' + b * width, min('a' + (b + 1) * width - 1, (int)'z'), bins[b]);
    cudaFree(d_text);
    cudaFree(d_bins);
    exit(nbins);
}
