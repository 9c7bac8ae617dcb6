obj-y += $(sort $(patsubst $(srcdir)/%.c,%.o,$(wildcard $(srcdir)/*.c)))
