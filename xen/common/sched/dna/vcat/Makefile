obj-y += guest.o
obj-y += layout.o
obj-y += operator.o
obj-y += run.o
