obj-y += background.o
obj-y += balance.o
obj-y += bwlock.o
obj-y += maracas.o
obj-y += mcfs.o
obj-y += operator.o
obj-y += reclaim.o
obj-y += run.o
