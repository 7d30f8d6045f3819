/* Preloaded into the development cluster: a socket bound to every interface is bound to loopback instead.
 * No setting does that for the shuffle service or a job's application master. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <sys/syscall.h>
#include <unistd.h>

int bind(int fd, __CONST_SOCKADDR_ARG wanted, socklen_t length) {
    const struct sockaddr *address = wanted.__sockaddr__;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    if (address->sa_family == AF_INET && wanted.__sockaddr_in__->sin_addr.s_addr == htonl(INADDR_ANY)) {
        v4 = *wanted.__sockaddr_in__;
        v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        address = (struct sockaddr *)&v4;
    } else if (address->sa_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&wanted.__sockaddr_in6__->sin6_addr)) {
        v6 = *wanted.__sockaddr_in6__;
        inet_pton(AF_INET6, "::ffff:127.0.0.1", &v6.sin6_addr);
        address = (struct sockaddr *)&v6;
    }
    return syscall(SYS_bind, fd, address, length);
}
