create table if not exists visits (id serial);
insert into visits default values;
select count(*) from visits;
