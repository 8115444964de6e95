/* libFuzzer's entry point for the supervisor's parser: whatever it accepts lies within the payload. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "wire.h"

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    static struct request request;
    if (size < REQUEST_HEADER_BYTES)
        return 0;
    assert(payload_size(data) <= MAX_PAYLOAD_BYTES);
    size -= REQUEST_HEADER_BYTES;
    char *payload = memcpy(malloc(size), data + REQUEST_HEADER_BYTES, size);
    if (parse_request(data, payload, size, &request)) {
        size_t used = request.data_size;
        for (char **string = request.strings; *string; string++)
            used += strlen(*string) + 1;
        assert(request.operation < OPERATIONS && used == size);
        assert(request.data + request.data_size == payload + size);
    }
    free(payload);
    return 0;
}
