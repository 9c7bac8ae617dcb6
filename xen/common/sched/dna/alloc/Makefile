obj-y += cursor.o
obj-y += greedy.o
obj-y += jobs.o
obj-y += masks.o
obj-y += policy.o
obj-y += reader.o
obj-y += static.o
obj-y += table.o
