/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Giving up root, for dna-runner --user.  A static program cannot use the name
 * service, so this reads /etc/passwd and /etc/group itself.
 */

#ifndef DNA_USER_H
#define DNA_USER_H

#include <err.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const struct passwd *find_user(const char *name)
{
    FILE *file = fopen("/etc/passwd", "re");
    const struct passwd *user;

    while ( file && (user = fgetpwent(file)) )
        if ( !strcmp(user->pw_name, name) )
        {
            fclose(file);
            return user;
        }

    errx(2, "there is no user '%s' in /etc/passwd", name);
}

static int become(const struct passwd *user)
{
    static gid_t groups[NGROUPS_MAX];
    FILE *file = fopen("/etc/group", "re");
    const struct group *group;
    char **member;
    size_t nr = 0;

    while ( file && (group = fgetgrent(file)) )
        for ( member = group->gr_mem; *member && nr < NGROUPS_MAX; member++ )
            if ( !strcmp(*member, user->pw_name) )
                groups[nr++] = group->gr_gid;

    return setgroups(nr, groups) || setgid(user->pw_gid) || setuid(user->pw_uid);
}

#endif /* DNA_USER_H */
